// Package first starts a native jail's first process.
//
// It imports next to nothing, so it is initialised before the rest of the
// binary. For usher run it uses that to have the kernel make the namespaces
// while the other packages are still starting. The process runs nothing until
// it has a plan, and ends with usher if it never gets one.
package first

import (
	"os"
	"syscall"
	"unsafe"

	"github.com/usher/usher/internal/reexec"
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
	var p Process
	var err error
	done := make(chan struct{})
	go func() {
		p, err = start()
		close(done)
	}()
	ahead <- func() (Process, error) {
		<-done
		return p, err
	}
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

// Package syscall lacks these, and x/sys/unix is initialised late.
const (
	capDACOverride    = 1
	capSetGID         = 6
	capSetUID         = 7
	capSetPCap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysChroot      = 18
	capSysAdmin       = 21

	capabilityVersion = 0x20080522
)

func start() (Process, error) {
	self, err := os.Executable()
	if err != nil {
		return Process{}, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Process{}, err
	}
	defer syscall.Close(ends[1])
	sys := &syscall.SysProcAttr{
		Setsid: true,
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWNET | syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: []uintptr{capSysAdmin, capSysChroot, capDACOverride, capNetAdmin, capNetBindService, capSetPCap},
	}
	if canMapAll() {
		// Root then sees files' real owners, and can be granted other users' paths.
		sys.UidMappings, sys.GidMappings = ownIDs("uid_map"), ownIDs("gid_map")
	}
	const closed = ^uintptr(0)
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"usher", Helper.Arg(), self}, &syscall.ProcAttr{
		Dir: "/", Env: reexec.Environ(), Files: []uintptr{closed, closed, closed, uintptr(ends[1])}, Sys: sys,
	})
	if err != nil {
		syscall.Close(ends[0])
		return Process{}, err
	}
	return Process{pid, os.NewFile(uintptr(ends[0]), "supervisor")}, nil
}

func canMapAll() bool {
	const needed = 1<<capSetUID | 1<<capSetGID
	header := [2]uint32{capabilityVersion}
	var sets [6]uint32 // the effective set comes first
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPGET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets)), 0)
	return errno == 0 && sets[0]&needed == needed
}

// ownIDs maps each ID of our own namespace to itself.
func ownIDs(file string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile("/proc/self/" + file) // with no map, the jail cannot be built and says so
	var ranges []syscall.SysProcIDMap
	var numbers []int // read by hand, as package strings is initialised late
	for i, c := range text {
		if c < '0' {
			continue
		}
		if i == 0 || text[i-1] < '0' {
			numbers = append(numbers, 0)
		}
		numbers[len(numbers)-1] = numbers[len(numbers)-1]*10 + int(c-'0')
	}
	for ; len(numbers) >= 3; numbers = numbers[3:] { // inside, outside, count
		ranges = append(ranges, syscall.SysProcIDMap{ContainerID: numbers[0], HostID: numbers[0], Size: numbers[2]})
	}
	return ranges
}
