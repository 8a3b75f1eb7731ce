// Package reexec lets usher start itself as a helper program, inside a jail
// or as one. A helper takes over from a package's init function, so it starts
// before the rest of the binary is initialised and works in tests too.
package reexec

import "os"

// SocketFD is the descriptor on which a jail's supervisor finds its client.
const SocketFD = 3

// A Helper is the name of a helper program.
type Helper string

// Arg returns the first argument that makes usher run as this helper.
func (h Helper) Arg() string { return "__" + string(h) }

// Handle runs main with the remaining arguments and exits with its result, if
// this process was started as the helper. Call it from an init function.
func (h Helper) Handle(main func(args []string) int) {
	if len(os.Args) > 1 && os.Args[1] == h.Arg() {
		os.Exit(main(os.Args[2:]))
	}
}

// Environ returns the variables of a helper that gets none of the user's. They
// keep Go's runtime small and quick to start.
func Environ() []string {
	return []string{"GOMAXPROCS=2", "GODEBUG=containermaxprocs=0,updatemaxprocs=0"}
}
