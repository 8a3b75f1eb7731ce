package gate

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/jail"
)

// A Handler takes one kind of call. It returns nil for success, an errno, or Continue.
type Handler func(*Call) error

// A Config says what a gate checks.
type Config struct {
	Names *jail.Names
	// Ask puts a question to usher, and reports whether it answered in time.
	Ask func(q jail.Question, patience time.Duration) (jail.Answer, bool)
}

// A Gate makes calls on behalf of a jail's commands.
type Gate struct {
	config            Config
	reads, attributes bool
	direct            []string
	handlers          map[uint32]Handler
	wall              *wall // nil inside namespaces
	listener          int
	rules             atomic.Pointer[rules]
	pool              pool

	// shape is held to read while a directory or a link may appear at a name, and
	// to write by a call that relies on none appearing.
	shape sync.RWMutex
	// umasks counts the changes of any process's umask, and lastUmask is the latest.
	umasks, lastUmask atomic.Uint32

	mu       sync.Mutex
	inputs   map[string]stamp // as they were when usher last caught up
	locks    map[string]int   // a handle on each lock file that a command made
	reported map[string]time.Time
}

// rules are one plan's Names, and what has been learnt under that plan.
type rules struct {
	*jail.Names
	tree   func() *node
	mounts sync.Map // of mount, by ID
	own    sync.Map // the IDs of those under Own rules
}

// New returns a gate that does nothing yet. Call Filter and Restrict on the
// thread that starts commands, and Serve before the first of them.
func New(config Config) *Gate {
	n := config.Names
	g := &Gate{
		config: config, reads: n.Reads, attributes: n.Attributes, direct: direct(n), handlers: handlersFor(n), wall: newWall(n.Wall),
		inputs: make(map[string]stamp), locks: make(map[string]int), reported: make(map[string]time.Time),
	}
	g.Update(n)
	return g
}

// Update replaces the rules.
func (g *Gate) Update(n *jail.Names) {
	g.rules.Store(&rules{Names: n, tree: sync.OnceValue(func() *node { return compile(n.Rules) })})
}

// Transition adds new rules to those in force, for as long as the mounts are
// being changed to match. Update must follow.
func (g *Gate) Transition(next *jail.Names) {
	both := *next
	both.Rules = append(next.Rules[:len(next.Rules):len(next.Rules)], g.rules.Load().Rules...)
	g.Update(&both)
}

// Forking is held while the supervisor starts a command. Until that runs its
// program it shares the supervisor's memory, which /proc would open to the gate.
var Forking sync.RWMutex

// Steady is held to read by whoever relies on the process's umask. It matters
// only where the gate's threads cannot have a umask of their own.
var Steady sync.RWMutex
