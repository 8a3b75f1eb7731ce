package jail

import "syscall"

// Names are the rules that the gate checks when a call is made. Mounts can
// only cover what exists; these hold for a name whenever it appears.
type Names struct {
	// Reads has files opened for reading checked too, and Attributes the
	// changes of mode, owner and times. The first plan decides both.
	Reads, Attributes bool
	// Devices are opened by commands themselves, as a driver may tie a
	// descriptor to the process that opened it.
	Devices []string
	Rules   []NameRule
	Inputs  []Input
	// Wall is set if no namespaces stand around the gate. The first plan decides that too.
	Wall *Wall
}

// A Wall has the directories of a jail whose only wall is the gate.
type Wall struct {
	Empty    string   // stands for EmptyPath
	Shm      string   // stands for /dev/shm
	Programs []string // where commands can run programs
}

// A NameRule says what becomes of calls on a path and on all below it. The
// deepest rule wins, and what no rule names cannot be written.
type NameRule struct {
	// Path is clean and absolute. As a Pattern, each part is one for path.Match,
	// or "**" for any number of parts. No wildcard reaches below a ".git".
	Path    string
	Pattern bool
	Except  []string // patterns of the paths that the rule leaves out
	AnyCase bool     // its literal parts match in any case, as some file systems do
	Action  Action
}

// An Action is what a rule does. At one path, each overrides those before it.
type Action uint8

// The actions.
const (
	Absent        Action = iota + 1 // what no mount would show
	Own                             // the sandbox's own directory, which rules from above do not reach
	Show                            // reopens a hidden path for reading
	Pin                             // this entry stays where it is
	OnlyDirectory                   // this entry can be made only as a directory
	Hold                            // usher decides each write
	Lock                            // a lock file, which only its maker can write, rename or remove
	Index                           // usher is told before this file is read
	Allow
	Protect
	Hide
)

// An Input is a file from which the rules for a tree were made. Once it has
// changed, nothing is written in that tree until usher has made them anew.
type Input struct{ Tree, Path string }

// EmptyPath is an empty directory, which a jail that checks reads opens in
// place of a hidden one.
const EmptyPath = "/dev/.usher/empty"

// DraftSuffix ends the names that no sandbox can touch, so that usher can
// prepare a file beside the one that it replaces.
const DraftSuffix = ".usher-draft"

// A Topic says why the gate turns to usher.
type Topic uint8

// The topics.
const (
	Refused   Topic = iota + 1 // a write was refused, which needs no answer
	Stale                      // an Input has changed
	HeldWrite                  // a write under a Hold rule
	PidFile                    // a write to a file that may name a process
	IndexRead                  // a read under an Index rule
)

// A Change is a kind of write.
type Change uint8

// The kinds of write.
const (
	Open    Change = iota + 1 // for writing, or to truncate
	Replace                   // by renaming a file onto it
	Remove
	MakeDir
	SetAttributes
	Relink // any other way to make or move a name
)

// A Question comes from the gate. A command chose all of it but Topic and Root.
type Question struct {
	Topic   Topic
	Change  Change
	Path    string
	Root    string   // the path that a Hold rule matched: Path, or a directory above it
	Program string   // the caller's name
	Args    []string // the start of its command line

	Create, Exclusive bool   // as in open
	Mode              uint32 // of a new file, after the umask
	Content           string // for Replace
}

// An Outcome tells the gate how to go on.
type Outcome uint8

// The outcomes.
const (
	Refuse  Outcome = iota
	Proceed         // with the real file; under a Hold rule, open makes only a new one
	Done            // usher has done it, and what is written to the file is dropped
	UseCopy         // a private copy is mounted at Root
)

// An Answer goes to the gate. The zero value refuses.
type Answer struct {
	Outcome       Outcome
	Errno         syscall.Errno // of a refusal, unless it is the usual one
	Device, Inode uint64        // of the copy
}
