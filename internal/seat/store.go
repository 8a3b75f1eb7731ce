package seat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

// ErrNotFound means that a seat has no record on this machine.
var ErrNotFound = errors.New("no such seat")

// A Site is the machine on which seats run.
type Site struct {
	Dirs dirs.Dirs
	Env  dirs.Environ
}

// Commonly's folders come first, and then usher's own.
const (
	recordsDir     = "tokens"
	sessionsDir    = "sessions"
	workspacesDir  = "workspaces"
	notesDir       = "seats/notes"
	approvalsDir   = "seats/approvals"
	inboxDir       = "seats/inbox"
	seedingDir     = "seats/seeding"
	givenDir       = "seats/given"
	turnsDir       = "seats/turns"
	attachmentsDir = "seats/attachments"

	eventsSuffix = ".events"
)

func (site Site) file(dir, key string) string {
	return filepath.Join(site.Dirs.State, dir, key+".json")
}

func (site Site) workspace(key string) string {
	return filepath.Join(site.Dirs.State, workspacesDir, key)
}

func (site Site) lockFile() string { return filepath.Join(site.Dirs.State, "seats", "runners.lock") }

// Keys lists the seats that have a record.
func (site Site) Keys() ([]string, error) {
	return statefile.Names(filepath.Join(site.Dirs.State, recordsDir))
}

// Running reports whether some process is running the seat.
func (site Site) Running(key string) bool { return statefile.NameLocked(site.lockFile(), key) }

// Load reads the seat with that key.
func (site Site) Load(key string) (*Seat, error) {
	s, path := &Seat{Key: key}, site.file(recordsDir, key)
	var text json.RawMessage
	switch err := statefile.Read(path, &s.Record, &s.fields, &text); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: %q; see `usher agent list`", ErrNotFound, key)
	case err != nil:
		return nil, err
	}
	if err := s.check(); err != nil {
		return nil, statefile.Corrupt(path, err)
	}
	if err := readVersioned(site.file(notesDir, key), &s.Notes, &s.Notes.Version); err != nil {
		return nil, err
	}
	// Only a daemon writes machineId, and usher's leaves notes.
	if hasNotes := s.Notes.Version != 0; s.MachineID != "" && !hasNotes {
		s.Notes.TakenOver = !s.savedAs(text)
	}
	return s, nil
}

// savedAs reports whether text is exactly what Save makes of the seat, down to
// the order of keys, which is not Commonly's. Earlier versions of usher left no
// notes on an operator's record, so those are known only by this.
func (s *Seat) savedAs(text []byte) bool {
	record := s.Record
	record.Environment = environment.Baseline(s.Environment, s.Adapter, false)
	fields, _ := s.fields.With(record) // it came from JSON
	saved, _ := json.MarshalIndent(fields, "", "  ")
	return !s.SavedAt.IsZero() && bytes.Equal(saved, text)
}

// readVersioned reads one of usher's own files, if it exists.
func readVersioned(path string, value any, version *int) error {
	switch err := statefile.Read(path, value); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	}
	return statefile.CheckVersion(path, *version, formatVersion)
}

// Find reads the seat that a user means by a key or an agent's name.
func (site Site) Find(name string) (*Seat, error) {
	key, err := site.findKey(name)
	if err != nil {
		return nil, err
	}
	return site.Load(key)
}

func (site Site) findKey(name string) (string, error) {
	keys, err := site.Keys()
	if err != nil {
		return "", err
	}
	want := strings.Replace(name, "/", "+", 1)
	if slices.Contains(keys, want) {
		return want, nil
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return want == "" || !strings.HasPrefix(key, want+"@") })
	switch len(keys) {
	case 0:
		return "", fmt.Errorf("%w: %q; see `usher agent list`", ErrNotFound, name)
	case 1:
		return keys[0], nil
	default:
		return "", fmt.Errorf("%q could be any of %s; name one", name, strings.Join(keys, ", "))
	}
}

// Open reads the seat of an identity on an instance, or returns a new one
// that has no token yet. A record of someone else's is never handed out, so a
// server cannot take over a seat by choosing its name.
func (site Site) Open(id commonly.Identity, instanceURL string) (*Seat, error) {
	key, err := Key(id)
	if err != nil {
		return nil, err
	}
	s, err := site.Load(key)
	if errors.Is(err, ErrNotFound) {
		// Old releases of Commonly filed every instance under the bare name.
		bare, _ := Key(commonly.Identity{AgentName: id.AgentName}) // the name was checked above
		if old, err := site.Load(bare); err == nil && sameIdentity(old.Identity, id) && old.On(instanceURL) {
			return old, nil
		}
		if id.InstanceID == "" {
			id.InstanceID = commonly.DefaultInstance
		}
		return &Seat{Key: key, Record: Record{Identity: id, InstanceURL: instanceURL, WorkspacePath: site.workspace(key)}}, nil
	}
	if err == nil && (!sameIdentity(s.Identity, id) || !s.On(instanceURL)) {
		err = fmt.Errorf("%s belongs to %s (instance %s) at %s; detach that seat or use another name",
			site.file(recordsDir, key), s.AgentName, s.InstanceID, s.InstanceURL)
	}
	return s, err
}

// Save writes a seat that came from Load or Open. Its two files are written in
// the order in which a crash between them lends the operator's authority to
// no one else's environment.
func (site Site) Save(s *Seat) error {
	first, second := site.saveRecord, site.saveNotes
	if s.Derived() || s.Inherited() {
		first, second = second, first
	}
	if err := first(s); err != nil {
		return err
	}
	return second(s)
}

func (site Site) saveNotes(s *Seat) error {
	s.Notes.Version = formatVersion
	return statefile.Write(site.file(notesDir, s.Key), s.Notes)
}

func (site Site) saveRecord(s *Seat) error {
	s.SavedAt = time.Now().UTC().Truncate(time.Millisecond)
	fields, err := s.fields.With(s.Record)
	if err != nil {
		return err
	}
	return statefile.Write(site.file(recordsDir, s.Key), fields)
}

// Stamp changes whenever a seat's files do, and costs less than reading them.
func (site Site) Stamp(key string) string {
	return stamp(site.file(recordsDir, key)) + stamp(site.file(notesDir, key)) + stamp(site.file(approvalsDir, key)) + stamp(site.file(givenDir, key))
}

// ApprovalStamp changes whenever the operator approves something.
func (site Site) ApprovalStamp() string { return stamp(filepath.Join(site.Dirs.State, approvalsDir)) }

func stamp(path string) string {
	info, err := os.Stat(path)
	if err != nil {
		return "-"
	}
	return fmt.Sprintf("%d.%d;", info.ModTime().UnixNano(), info.Size())
}

// forget deletes all but a seat's workspace. The record goes first: without
// its notes, it would count as the operator's.
func (site Site) forget(key string) error {
	if err := remove(site.file(recordsDir, key)); err != nil {
		return err
	}
	errs := []error{remove(site.file(sessionsDir, key+eventsSuffix)), os.RemoveAll(site.attachmentsOf(key))}
	for _, dir := range []string{notesDir, approvalsDir, givenDir, sessionsDir, inboxDir, turnsDir} {
		errs = append(errs, remove(site.file(dir, key)))
	}
	return errors.Join(errs...)
}

func remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
