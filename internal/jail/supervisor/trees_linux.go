package supervisor

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// trees finds all that a command started, even daemons that left its session.
// Each command gets a number as its RLIMIT_LOCKS: Linux has no use for that
// limit, children inherit it, and the system call filter forbids changing it.
// Unlike a cgroup or a reaper for each command, this is free and needs no rights.
type trees struct{ base uint64 }

const (
	serialBits = 32
	everyTree  = 0
)

func newTrees() trees { return trees{base: (1<<29 | rand.Uint64N(1<<29)) << serialBits} }

// markNext marks the children that this process forks from now on.
func (t trees) markNext(serial uint64) {
	// Where the hard limit forbids it, killing still reaches the process group.
	_ = unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: t.base + serial, Max: unix.RLIM_INFINITY}, nil)
}

// kill ends a tree, and goes on until no member is left to fork another.
func (t trees) kill(serial uint64) error {
	// Under a process limit, each death would make room for a survivor's
	// child. So members are first stopped, and keep their places, until a
	// look finds no new one.
	const maxStops = 100
	stopped := make(map[int]bool)
	for round, deadline := 0, time.Now().Add(30*time.Second); time.Now().Before(deadline); round++ {
		members, err := t.members(serial)
		if err != nil || len(members) == 0 {
			return err
		}
		sig := unix.SIGKILL
		for _, pid := range members {
			if !stopped[pid] && round < maxStops {
				stopped[pid], sig = true, unix.SIGSTOP
			}
		}
		for _, pid := range members {
			_ = unix.Kill(pid, sig)
		}
		time.Sleep(time.Millisecond)
	}
	return errors.New("some processes did not end")
}

func (t trees) members(serial uint64) ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() && t.holds(serial, pid) {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

func (t trees) holds(serial uint64, pid int) bool {
	var limit unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil {
		return false
	}
	return limit.Cur == t.base+serial || serial == everyTree && limit.Cur>>serialBits == t.base>>serialBits
}
