package seat

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A Record is Commonly's token record.
type Record struct {
	commonly.Identity
	InstanceURL        string                   `json:"instanceUrl"`
	Token              string                   `json:"runtimeToken"`
	Adapter            string                   `json:"adapter"`
	PodID              string                   `json:"podId,omitempty"`
	Environment        *environment.Environment `json:"environment,omitempty"`
	WorkspacePath      string                   `json:"workspacePath,omitempty"`
	MachineID          string                   `json:"machineId,omitempty"`
	ReconnectAppliedAt time.Time                `json:"reconnectRequestAppliedAt,omitzero"`
	SavedAt            time.Time                `json:"savedAt,omitzero"`
}

func (r Record) check() error {
	if r.AgentName == "" || r.Token == "" || r.Adapter == "" {
		return errors.New("it needs agentName, runtimeToken and adapter")
	}
	_, err := r.client()
	return err
}

func (r Record) client() (*commonly.Client, error) { return commonly.New(r.InstanceURL, r.Token) }

// On reports whether the seat belongs to the instance at that address.
func (r Record) On(instanceURL string) bool {
	return strings.EqualFold(strings.TrimRight(r.InstanceURL, "/"), strings.TrimRight(instanceURL, "/"))
}

// formatVersion is that of usher's own files about a seat.
const formatVersion = 1

// Notes are usher's own facts about a seat.
type Notes struct {
	Version int `json:"version"`
	// Derived holds the digests of the environments that the daemon wrote:
	// the last, and the one that it replaced, which a crash may leave in the record.
	Derived []string `json:"derived,omitempty"`
	// Operator is what the operator wrote, before a server replaced it.
	Operator *environment.Environment `json:"operator,omitempty"`
	// TakenOver says that another program's daemon wrote the record first. It
	// lasts until the operator attaches the seat with an environment.
	TakenOver bool `json:"takenOver,omitempty"`
	// Narrowed extends an approval to declarations that ask for less.
	Narrowed *Narrowing `json:"narrowed,omitempty"`
}

// A Narrowing holds for as long as the approval that it started from.
type Narrowing struct {
	Approval string   `json:"approval"`
	Digests  []string `json:"digests"` // the last, and the one that it replaced
}

// A Seat is a record with its notes.
type Seat struct {
	Key string
	Record
	Notes Notes

	fields rawjson.Object // the record as it was read
}

func digest(e *environment.Environment) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(e.JSON()))
}

// Derived reports whether the environment is absent or the daemon's.
func (s *Seat) Derived() bool {
	return s.Environment == nil || slices.Contains(s.Notes.Derived, digest(s.Environment))
}

// Inherited reports whether the environment came with a record that usher took
// over. A server may have dictated it, and no guard has seen it. One that is
// neither derived nor inherited is the operator's.
func (s *Seat) Inherited() bool { return s.Notes.TakenOver && !s.Derived() }

// Operator returns the last environment that the operator wrote, if any.
func (s *Seat) Operator() *environment.Environment {
	if s.Derived() || s.Inherited() {
		return s.Notes.Operator
	}
	return s.Environment
}

// declaration returns the environment together with where it came from.
func (s *Seat) declaration() environment.Declaration {
	d := environment.Declaration{Environment: s.Environment, Source: environment.FromOperator, Adapter: s.Adapter}
	if s.Notes.TakenOver {
		d.Source = environment.FromOtherDaemon
	}
	if s.Notes.TakenOver && !s.Environment.HasRepository() {
		d.Workspace = s.WorkspacePath
	}
	if s.Derived() {
		d.Source = environment.FromDaemon
	}
	return d
}

// WithEnvironment returns a copy of the seat that runs under e, completed by
// the baseline. It is the only way an environment gets into a record.
func (s *Seat) WithEnvironment(e *environment.Environment, derived bool) *Seat {
	next := *s
	next.Environment = environment.Baseline(e, s.Adapter, derived)
	if next.Environment.Equal(s.Environment) {
		return &next
	}
	next.Notes.Derived = nil
	if s.Environment != nil && s.Derived() {
		next.Notes.Derived = []string{digest(s.Environment)}
	}
	if derived {
		next.Notes.Operator = s.Operator()
		next.Notes.Derived = append(next.Notes.Derived, digest(next.Environment))
	}
	return &next
}
