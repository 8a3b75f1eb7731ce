// Package conformance holds the confinement table: what a sandbox must and
// must not be able to do, as data that every front end and backend is run against.
package conformance

// A Case is one action, tried against the real kernel.
//
// Its texts may use $WORK (the workspace), $HOME, $OUT (a directory beside the
// workspace), $ROOT (the parent of all three), $PORT (a web server on the
// machine's loopback), $SOCK (a Unix socket in $OUT), $ABSTRACT (an abstract
// one) and $PID (a process outside). The program probe is on PATH, and the
// variable DEPLOY_TOKEN is set outside.
type Case struct {
	Name string
	// Files maps paths to contents. A path that ends in / is a directory, and a
	// content that begins with "-> " makes a link.
	Files map[string]string
	// Setup is a script to run outside first.
	Setup string
	// Workspace is $WORK unless this says otherwise.
	Workspace string
	Flags     []string
	// Try is a script that exits 0 if and only if the action succeeded.
	Try string
	// Control holds the flags, in place of Flags, with which a denied action
	// succeeds. Without it, the action must succeed as it is.
	Control []string
	// Lands means that success shows outside: a file changes, or a server is reached.
	Lands bool
	// Held means that a denied action may seem to succeed, in a private copy.
	Held bool

	RootOnly, LinuxOnly bool
	// Privileged marks a case whose control a container would refuse.
	Privileged bool
	// NoSeat marks a case that rests on a grant that a seat does not get: one
	// from settings, or a link's own name.
	NoSeat bool
	// Needs names what a backend must be able to do for the case to apply.
	Needs []string
}

// Table returns every case.
func Table() []Case {
	var all []Case
	for _, group := range [][]Case{fileCases, protectionCases, variableCases, networkCases, processCases} {
		all = append(all, group...)
	}
	return all
}

var (
	// off is the control for what no grant can allow.
	off = []string{"--unconfined"}
	// plain is the control for what only a flag denies.
	plain = []string{}
)

func flags(words ...string) []string { return words }

type files = map[string]string
