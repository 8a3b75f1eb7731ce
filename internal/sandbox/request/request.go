// Package request holds what waits for the person: a refused host or write, a
// command's own request, a held file. Nothing here grants anything.
package request

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/printable"
)

// A Kind says what is asked for.
type Kind string

// The kinds of request. Their names appear in JSON output.
const (
	Write = Kind(policy.Write)
	Read  = Kind(policy.Read)
	Host  = Kind(policy.Host)
	Port  = Kind(policy.Port)
	// Held is a change to a protected file that has not reached the real one.
	Held Kind = "held"
)

// A Request is one thing that waits for the person.
type Request struct {
	ID   string `json:"id"`
	Kind Kind   `json:"kind"`
	// Target is a path with no link in it, a normalised host, or a Port rule's target.
	Target  string `json:"target"`
	Sandbox string `json:"sandbox"`
	// Reason may be text from inside the sandbox.
	Reason    string    `json:"reason"`
	Workspace string    `json:"workspace,omitempty"`
	Seat      string    `json:"seat,omitempty"`
	Asked     bool      `json:"asked"` // by a command; otherwise a refusal filed it
	Count     int       `json:"count"` // how many were merged into it
	Time      time.Time `json:"time"`  // of the first
}

// Title says what approving would allow. It is safe to print.
func (r Request) Title() string {
	target := printable.Quote(r.Target)
	switch r.Kind {
	case Write:
		return "write in " + target
	case Read:
		return "read " + target
	case Host:
		return "connect to " + target
	case Port:
		m, _ := policy.ParsePortTarget(r.Target) // it was checked when it was filed
		return string(m.Direction) + " " + m.Describe()
	default:
		return "change " + target
	}
}

// Why returns the reason, with what a command wrote in quotes. It is safe to print.
func (r Request) Why() string {
	if r.Asked && r.Reason != "" {
		return fmt.Sprintf("the sandbox says: %q", r.Reason)
	}
	return printable.Quote(r.Reason)
}

// Summary returns the title with the reason. It is safe to print.
func (r Request) Summary() string {
	if r.Reason == "" {
		return r.Title()
	}
	return r.Title() + " (" + r.Why() + ")"
}

// Command returns the command that grants the same.
func (r Request) Command() string {
	switch r.Kind {
	case Write:
		return "usher add-dir " + policy.Quote(r.Target)
	case Read:
		return "usher add-dir --read-only " + policy.Quote(r.Target)
	case Host:
		return "usher allow-host " + policy.Quote(r.Target)
	case Port:
		m, _ := policy.ParsePortTarget(r.Target)
		return "usher " + string(m.Direction) + " " + m.Ports()
	default:
		return "usher approve " + r.ID
	}
}

// Same reports whether two requests ask for one thing.
func (r Request) Same(other Request) bool { return r.Kind == other.Kind && r.Target == other.Target }

// An Answer is the person's word on a request.
type Answer struct {
	ID      string
	Approve bool
	Save    bool   // for later sandboxes too
	Digest  string // of the Review that the person saw, for a held file
}

// A Review is what the person must see before approving a held file.
type Review struct {
	Text   string `json:"text"`   // the change; it holds text from the sandbox
	Digest string `json:"digest"` // identifies exactly that change
	// Tracked says that git tracks the file, so the real one may now differ from the index.
	Tracked bool `json:"tracked"`
}

// ErrStale means that no request of that id is waiting.
var ErrStale = errors.New("it was answered, or its sandbox has ended; usher requests lists those that wait")

// Stale returns the error for an id that is not waiting.
func Stale(id string) error { return fmt.Errorf("no request %.40q is waiting: %w", id, ErrStale) }

// A Store keeps requests that outlast a sandbox.
type Store interface {
	// List returns those of every workspace and seat.
	List() ([]Request, error)
	Show(id string) (Review, error)
	// Apply fails unless the answer's digest is that of the change as it is now.
	Apply(Answer) error
	Drop(id string) error
}

// Printable returns the change with every character that a terminal would act
// on, or not show, spelled out. Removing one would hide a part of the change.
func (r Review) Printable() string {
	var text strings.Builder
	for rest := strings.TrimSuffix(r.Text, "\n"); rest != ""; {
		c, size := utf8.DecodeRuneInString(rest)
		if char := rest[:size]; c == '\n' || c == '\t' || printable.Is(char) {
			text.WriteString(char)
		} else {
			text.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		rest = rest[size:]
	}
	return text.String()
}
