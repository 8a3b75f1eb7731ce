package supervisor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// trees finds all that a command started, even daemons that left its session.
// Each command gets a number as its RLIMIT_LOCKS: Linux has no use for that
// limit, children inherit it, and the system call filter forbids changing it.
// Unlike a cgroup or a reaper for each command, this is free and needs no rights.
type trees struct {
	hard uint64 // the hard limit, which no mark can pass
	base uint64 // added to a serial number, if there is no such limit

	mu       sync.Mutex
	serials  []uint64 // under a limit marks are few: the command that has each, or 0
	unmarked uint64   // the last command for which none was free
}

const (
	serialBits  = 32
	everyTree   = 0
	maxReusable = 1 << 16
)

func newTrees() *trees {
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_LOCKS, &limit) // then there are no marks, and kill says so
	if limit.Max != unix.RLIM_INFINITY {
		return &trees{hard: limit.Max, serials: make([]uint64, min(limit.Max, maxReusable))}
	}
	return &trees{hard: limit.Max, base: (1<<29 | rand.Uint64N(1<<29)) << serialBits}
}

// markNext marks the children that this process forks from now on.
func (t *trees) markNext(serial uint64) error {
	mark := t.base + serial
	if t.base == 0 {
		mark = t.reserve(serial)
	}
	if err := unix.Prlimit(0, unix.RLIMIT_LOCKS, &unix.Rlimit{Cur: mark, Max: t.hard}, nil); err != nil {
		return fmt.Errorf("mark the command's processes: %w", err)
	}
	return nil
}

// reserve returns a mark that no process has, or the hard limit if there is none.
func (t *trees) reserve(serial uint64) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.serials, 0) {
		if marks, err := t.marks(); err == nil {
			held := make([]uint64, len(t.serials))
			for _, mark := range marks {
				if mark < uint64(len(held)) {
					held[mark] = t.serials[mark]
				}
			}
			t.serials = held
		}
	}
	mark := slices.Index(t.serials, 0)
	if mark < 0 {
		t.unmarked = serial
		return t.hard
	}
	t.serials[mark] = serial
	return uint64(mark)
}

// kill ends a tree, and goes on until no member is left to fork another.
func (t *trees) kill(serial uint64) error {
	// Every orphan comes to us, so with no child there is no member.
	if errors.Is(unix.Waitid(unix.P_ALL, 0, new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WNOWAIT|unix.WALL, nil), unix.ECHILD) {
		return nil
	}
	return t.sweep(serial)
}

// markSelf lets usher learn the mark before any command has it.
func (t *trees) markSelf() error {
	if t.base == 0 {
		return nil
	}
	return t.markNext(everyTree)
}

func (t *trees) sweep(serial uint64) error {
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

func (t *trees) members(serial uint64) (pids []int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted := t.base + serial
	if t.base == 0 && serial != everyTree {
		mark := slices.Index(t.serials, serial)
		if mark < 0 && serial <= t.unmarked {
			return nil, fmt.Errorf("what the command left in the background may still run, as ulimit -x is only %d; raise it, or end the sandbox", t.hard)
		} else if mark < 0 { // its last process has ended
			return nil, nil
		}
		wanted = uint64(mark)
	}
	marks, err := t.marks()
	for pid, mark := range marks {
		// When everything ends there may be no reaper left, as in a container with no init.
		if serial == everyTree && !isZombie(pid) || serial != everyTree && mark == wanted {
			pids = append(pids, pid)
		}
	}
	return pids, err
}

// marks returns the mark of each process that one of our commands started.
func (t *trees) marks() (map[int]uint64, error) {
	entries, err := os.ReadDir("/proc")
	marks, self := make(map[int]uint64), os.Getpid()
	for _, entry := range entries {
		var limit unix.Rlimit
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == self || unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &limit) != nil {
			continue
		}
		// A small mark does not tell our processes from the machine's others.
		if t.base != 0 && limit.Cur>>serialBits == t.base>>serialBits || t.base == 0 && (self == 1 || descends(pid, self)) {
			marks[pid] = limit.Cur
		}
	}
	return marks, err
}

// isZombie counts threads, since the first can end long before the others.
func isZombie(pid int) bool {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // one that has gone is not listed again
	return strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}

func descends(pid, ancestor int) bool {
	for pid > 1 && pid != ancestor {
		status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") // one that has ended has no parent
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		pid, _ = strconv.Atoi(parent)
	}
	return pid == ancestor
}
