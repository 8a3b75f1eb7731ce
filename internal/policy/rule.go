// Package policy resolves layers of rules into one immutable Policy, and
// answers why an access is allowed or denied. It does no I/O: paths arrive
// absolute and with their links already followed.
package policy

// A Kind says what a rule does, and so what its Target means.
type Kind string

// The kinds of rule. Their names appear in JSON output.
const (
	Write      Kind = "write"      // a path that can be read and changed
	Read       Kind = "read"       // a path that can be read
	Protect    Kind = "protect"    // a path that cannot be changed; grants nothing
	Hide       Kind = "hide"       // a path that cannot be read or changed
	Socket     Kind = "socket"     // the path of a Unix socket outside
	Device     Kind = "device"     // the path of a device node, or a directory of them
	Host       Kind = "host"       // a HostPattern that the proxy lets through
	DenyHost   Kind = "deny-host"  // a HostPattern that it never does
	Env        Kind = "env"        // a variable's name; a final * matches a prefix
	DenyEnv    Kind = "deny-env"   // a variable that is never passed
	Port       Kind = "port"       // see PortMap
	Credential Kind = "credential" // a model key or login; Detail says where it is kept
	Secret     Kind = "secret"     // a host and port that is open for the requests of a secret
	Limit      Kind = "limit"      // see LimitRule
	// MCP is a server that usher runs for an agent. It appears only in reports.
	MCP Kind = "mcp"
	// Setting is a key that was read and has no effect. It is always Ignored.
	Setting Kind = "setting"
)

// IsPath reports whether the kind's target is a path.
func (k Kind) IsPath() bool {
	switch k {
	case Write, Read, Protect, Hide, Socket, Device:
		return true
	default:
		return false
	}
}

// IsGrant reports whether the kind widens what a sandbox can do.
func (k Kind) IsGrant() bool {
	switch k {
	case Write, Read, Socket, Device, Host, Env, Port, Secret:
		return true
	default:
		return false
	}
}

// A Status says how far a rule holds.
type Status string

// A rule is enforced, or watched, or ignored. There is no other state.
const (
	Enforced Status = "enforced"
	Watched  Status = "watched" // not coverable yet; reported if it appears
	Ignored  Status = "ignored" // Reason says why
)

// An Origin says on whose authority a rule stands.
type Origin int

// Only User may reopen what usher or the user has closed.
const (
	Project Origin = iota // a repository's files, or a seat's environment
	Builtin               // usher's defaults, and an agent's needs
	User                  // user settings, named files, flags and saved grants
)

// A Rule is one statement about what a sandbox may do.
type Rule struct {
	Kind   Kind   `json:"kind"`
	Target string `json:"target"`
	Source string `json:"source"` // a flag, file:line:column, or a built-in's name
	Status Status `json:"status"` // Resolve fills in an empty one
	Reason string `json:"reason,omitempty"`
	Detail string `json:"detail,omitempty"` // anything else that the user should know

	// Secret names the secret of a rule of that kind. Detail lists its requests.
	Secret string `json:"secret,omitempty"`

	// Via is the path as it was written, when links lead from it to Target.
	Via string `json:"via,omitempty"`
	// Glob marks Target as an absolute doublestar pattern. Without the gate only its
	// Matches are enforced. Paths that fit a pattern in Except are left out.
	Glob    bool     `json:"glob,omitempty"`
	Except  []string `json:"except,omitempty"`
	Matches []string `json:"matches,omitempty"`

	Origin Origin `json:"-"`
	// Value is what an Env rule sets. Nil passes on the value from outside.
	Value *string `json:"-"`
	// Required makes a missing path an error and not a note.
	Required bool `json:"-"`
	// NoFollow marks a Target that had no link in it when it was granted. If it
	// has one now, the rule is dropped.
	NoFollow bool `json:"-"`
	// Additive marks a Read rule that never takes away write access from a
	// wider rule. Built-in Read rules always behave so.
	Additive bool `json:"-"`
	// Fixed marks a Hide rule that only a built-in grant can reach into.
	Fixed bool `json:"-"`
	// Latent marks a Hide rule that applies only where a grant would expose
	// the path, so the private home can keep a file of its own by that name.
	Latent bool `json:"-"`
	// Saved marks a port that a command saved. A launch goes on if it is taken.
	Saved bool `json:"-"`
	// Imported marks a rule from another tool's file. As there, such a grant
	// lifts no protection, and such a deny spares the agent's own connections.
	Imported bool `json:"-"`
	// Yields marks a grant that loses to every deny, however deep it lies.
	Yields bool `json:"-"`
	// Optional marks a grant whose path may be missing without a warning.
	Optional bool `json:"-"`
	// Untrusted marks a project's grant that is ignored until the user trusts it.
	Untrusted bool `json:"-"`
	// Holding says what becomes of a write under a built-in Protect rule.
	Holding Holding `json:"-"`
	// Pointer is the one content that usher itself gives a file under HoldPointer.
	Pointer string `json:"-"`
}

// A Holding says what becomes of a write to a protected file, where the gate runs.
type Holding uint8

// But for the first and the last, the write goes to a private copy and waits for the user.
const (
	Refuse      Holding = iota
	Hold                // any file or directory
	HoldConfig          // a repository's config, whose harmless changes reach the real file
	HoldHooks           // a repository's hooks
	HoldPointer         // a file that leads git to another; usher writes or removes it
)

// Ignore returns the rule with no effect, and the reason to show for that.
func (r Rule) Ignore(reason string) Rule {
	r.Status, r.Reason = Ignored, reason
	return r
}

// Active reports whether the rule has any effect.
func (r Rule) Active() bool { return r.Status != Ignored }

// Paths returns the concrete paths that a path rule is about.
func (r Rule) Paths() []string {
	if r.Glob {
		return r.Matches
	}
	return []string{r.Target}
}

// A Level says how much a Note matters.
type Level string

// A launch counts warnings on stderr; only explain shows the rest.
const (
	Info    Level = "info"
	Warning Level = "warning"
)

// A Note tells the user of something that does not work as it was written.
type Note struct {
	Level   Level  `json:"level"`
	Source  string `json:"source"`
	Message string `json:"message"`

	Rank Rank `json:"-"`
	// Repeat marks a warning that every launch gives. Others are given once.
	Repeat bool `json:"-"`
}

// A Rank orders the warnings of a launch.
type Rank int

// The gravest is the highest.
const (
	Minor  Rank = iota // a grant or a key has no effect
	Action             // the user has something to do, or to know of
	Grave              // the sandbox is less strict than was written
)
