// Package first starts a native jail's first process.
//
// It imports next to nothing, so it is initialised before the rest of the
// binary. For usher run it uses that to have the process get ready
// while the other packages are still starting. The process runs nothing until
// it has a plan, and ends with usher if it never gets one.
package first

import (
	"os"
	"syscall"
	"unsafe"

	"github.com/usher/usher/internal/sys/reexec"
)

// Helper is what the process runs. Its argument is usher's path outside.
const Helper reexec.Helper = "init"

// A Process is a started first process, and the socket that it listens to.
type Process struct {
	PID    int
	Socket *os.File
}

// ahead holds what was started during initialisation, until it is taken.
var ahead = make(chan func() (Process, error), 1)

func init() {
	if !launching(os.Args) {
		return
	}
	// Not in the background: with two of our threads busy, a small machine has
	// no idle core for the new process, and may leave it waiting behind us.
	p, err := start()
	ahead <- func() (Process, error) { return p, err }
	Prefault(1200 << 10)
}

// launching guesses whether a command line will need a native jail. A wrong
// guess costs only time.
func launching(args []string) bool {
	if len(args) < 3 || args[1] != "run" {
		return false
	}
	for _, arg := range args {
		if arg == "--unconfined" || arg == "--backend" {
			return false
		}
	}
	return true
}

// Start returns a process that is PID 1 of new namespaces.
func Start() (Process, error) {
	select {
	case take := <-ahead:
		return take()
	default:
		return start()
	}
}

// fresh escapes to the heap, where an object of its size starts on new pages.
var fresh *[40 << 10]byte

// Prefault has the kernel map the next bytes of the heap in one call. Left to
// itself, a new Go process takes up to two faults for each of those pages.
func Prefault(bytes uintptr) {
	const populateWrite = 23 // it changes no content, and Linux before 5.14 refuses it
	fresh = new([40 << 10]byte)
	page := uintptr(syscall.Getpagesize())
	_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, uintptr(unsafe.Pointer(fresh))&^(page-1), bytes, populateWrite)
}
