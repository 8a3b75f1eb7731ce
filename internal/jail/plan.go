package jail

import (
	"errors"
	"fmt"
	"path"
	"strings"
)

// A Plan is a policy in terms of concrete paths. It is plain data, so it can
// be sent into the jail. /dev and /proc are left to the backend.
type Plan struct {
	Workspace string
	Mounts    []Mount  // "/" first, and each after its parent
	Links     []Link   // to create where no real directory shows them
	Pins      []string // directories and links that cannot be renamed or removed
	Online    bool     // the policy allows at least one host
	// Usual are the mounts that the next launch is likely to have too, so
	// their mount points in the private home are left for it.
	Usual []string
	// Names are what the gate checks, or nil if the jail has none.
	Names *Names
}

// SelfPath is where a jail with a root of its own shows usher's program. /dev
// is the one directory that is never the machine's, so it always has room.
const SelfPath = "/dev/.usher/usher"

// A MountKind says what appears at a mount's path.
type MountKind string

// The kinds of mount.
const (
	Writable MountKind = "writable"  // the real file or directory
	ReadOnly MountKind = "read-only" // the same, unchangeable
	Device   MountKind = "device"    // a real device node, or a directory of them
	Empty    MountKind = "empty"     // a read-only directory of mount points, or an unreadable file
	Home     MountKind = "home"      // the directory Source, writable
	Copy     MountKind = "copy"      // the private copy at Source of a protected file, writable
	Temp     MountKind = "temp"      // a new writable directory that ends with the jail
)

// Real reports whether the mount shows the machine's own file at that path.
func (k MountKind) Real() bool { return k == Writable || k == ReadOnly || k == Device }

// Private reports whether the mount is the sandbox's own to write in.
func (k MountKind) Private() bool { return k == Home || k == Temp }

// A Mount decides what a path and everything below it show.
type Mount struct {
	Path   string
	Kind   MountKind
	Source string // the real path, for the kinds that have one
	File   bool   // not a directory
}

// A Link is a symbolic link.
type Link struct{ Path, Target string }

// Validate reports whether the plan has the shape that backends rely on.
func (p Plan) Validate() error {
	if len(p.Mounts) == 0 || p.Mounts[0].Path != "/" || p.Mounts[0].File {
		return errors.New("the plan does not begin with the root directory")
	}
	paths := append([]string{p.Workspace}, p.Pins...)
	for i, m := range p.Mounts {
		paths = append(paths, m.Path)
		switch {
		case i > 0 && m.Path <= p.Mounts[i-1].Path:
			return fmt.Errorf("the plan has %q out of order", m.Path)
		case m.Kind.Real() || m.Kind == Home || m.Kind == Copy:
			paths = append(paths, m.Source)
		case m.Kind != Empty && m.Kind != Temp:
			return fmt.Errorf("the plan has an unknown kind of mount at %q", m.Path)
		}
	}
	for _, link := range p.Links {
		paths = append(paths, link.Path)
	}
	for _, at := range paths {
		if !path.IsAbs(at) || path.Clean(at) != at || strings.ContainsRune(at, 0) {
			return fmt.Errorf("the plan's path %q is not clean and absolute", at)
		}
	}
	return nil
}

// KindAt returns the kind of the mount that decides what a path shows.
func (p Plan) KindAt(at string) MountKind {
	kind := Empty
	for _, m := range p.Mounts {
		if m.Path == "/" || at == m.Path || strings.HasPrefix(at, m.Path+"/") {
			kind = m.Kind
		}
	}
	return kind
}

// A Fate is what has become of a file since it was planned.
type Fate int

// The fates. When in doubt, a file is Unchanged, and mounting it fails.
const (
	Unchanged Fate = iota
	Gone           // or replaced by a link
	OtherKind      // a file for a directory, or the reverse
)

// Existing returns the plan without the mounts whose files are gone. Where a
// file is now of the other kind, a grant is dropped and a cover is adapted.
func (p Plan) Existing(lookUp func(at string, file bool) Fate) Plan {
	byPath := map[string]Mount{"/": p.Mounts[0]}
	mounts := []Mount{p.Mounts[0]}
	for _, m := range p.Mounts[1:] {
		outer := Enclosing(byPath, m.Path).Kind
		byPath[m.Path] = m
		cover := outer.Real() && m.Kind == Empty || outer == Writable && m.Kind == ReadOnly
		fate := Unchanged
		if cover || m.Kind.Real() || m.Kind == Copy {
			fate = lookUp(m.Path, m.File)
		}
		if m.Kind == Copy && fate == OtherKind {
			m.Kind, m.Source, cover = ReadOnly, m.Path, true
		}
		if cover && fate == OtherKind {
			m.File = !m.File
		} else if fate != Unchanged {
			continue
		}
		mounts = append(mounts, m)
	}
	p.Mounts = mounts
	return p
}

// Enclosing returns the value for the nearest path above at, in a map that
// holds "/".
func Enclosing[T any](byPath map[string]T, at string) T {
	for {
		at = path.Dir(at)
		if value, ok := byPath[at]; ok || at == "/" || at == "." {
			return value
		}
	}
}
