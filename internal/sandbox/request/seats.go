package request

import (
	"errors"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

// Seats is the Store of seats' requests. A seat has a sandbox only during a
// turn, and nobody watches that.
type Seats struct {
	Dirs dirs.Dirs
	// Save grants a request to its seat's later turns.
	Save func(Request) error
}

type seatsFile struct {
	Version  int       `json:"version"`
	Requests []Request `json:"requests"`
}

// Path returns the file that changes whenever the list does.
func (s Seats) Path() string { return filepath.Join(stateDir(s.Dirs), "seats.json") }

// List implements Store.
func (s Seats) List() ([]Request, error) {
	var file seatsFile
	err := read(s.Path(), &file, &file.Version)
	return file.Requests, err
}

func (s Seats) change(edit func([]Request) []Request) error {
	unlock, err := lock(s.Dirs)
	if err != nil {
		return err
	}
	defer unlock()
	all, err := s.List()
	if err != nil {
		return err
	}
	return statefile.Write(s.Path(), seatsFile{stateVersion, edit(all)})
}

// maxKept bounds the requests of all seats together. Each has up to MaxPending.
const maxKept = 2000

// Keep stores a request, in place of an earlier form of it.
func (s Seats) Keep(r Request) error {
	return s.change(func(all []Request) []Request {
		alike := 0
		for i, old := range all {
			if old.ID == r.ID {
				r.Time, r.Count = old.Time, old.Count+1
				all[i] = r
				return all
			} else if old.Seat == r.Seat && old.Asked == r.Asked {
				alike++
			}
		}
		if alike >= MaxPending || len(all) >= maxKept {
			return all
		}
		return append(all, r)
	})
}

// Show implements Store. There is nothing to see but the request.
func (s Seats) Show(string) (Review, error) { return Review{}, nil }

// Apply implements Store.
func (s Seats) Apply(a Answer) error {
	all, err := s.List()
	if err != nil {
		return err
	}
	i := slices.IndexFunc(all, func(r Request) bool { return r.ID == a.ID })
	if i < 0 {
		return Stale(a.ID)
	}
	if !a.Save {
		return errors.New("the turn that asked has ended; add --save to grant it to the seat's later turns")
	}
	if err := s.Save(all[i]); err != nil {
		return err
	}
	return s.Drop(a.ID)
}

// Drop implements Store.
func (s Seats) Drop(id string) error {
	return s.change(func(all []Request) []Request {
		return slices.DeleteFunc(all, func(r Request) bool { return r.ID == id })
	})
}
