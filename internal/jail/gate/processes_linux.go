package gate

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// These calls name their target in a register, so they can go on once that is
// known to be the jail's.

func addProcessHandlers(h map[uint32]Handler) {
	h[unix.SYS_KILL] = func(c *Call) error { return c.aim(c.Int(0)) }
	h[unix.SYS_FCNTL] = func(c *Call) error { return c.aim(c.Int(2)) } // only F_SETOWN comes here
	for _, number := range []uint32{
		unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO, unix.SYS_PIDFD_OPEN,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETATTR,
	} {
		h[number] = func(c *Call) error { return c.aim(max(c.Int(0), 0)) } // the kernel refuses what is below 0
	}
	// Each of these takes a process, a group or a user, by a number that starts at first.
	for number, first := range map[uint32]int{unix.SYS_SETPRIORITY: unix.PRIO_PROCESS, unix.SYS_IOPRIO_SET: 1} {
		h[number] = func(c *Call) error {
			switch who := max(c.Int(1), 0); c.Int(0) {
			case first:
				return c.aim(who)
			case first + 1:
				return c.aim(-who)
			}
			return unix.EPERM
		}
	}
}

// aim takes a target as kill does.
func (c *Call) aim(target int) error {
	switch {
	case target == 0: // a command has a session of its own, and no group spans two
		return Continue
	case target > 0 && c.isMember(target), target < -1 && c.hasGroup(-target):
		return Continue
	case target != -1 && unix.Kill(target, 0) == unix.ESRCH:
		return unix.ESRCH
	}
	return unix.EPERM
}

// family returns the parent and the group of a process or a thread.
func (c *Call) family(pid int) (parent, group int) {
	stat := c.readAt(c.proc, itoa(pid)+"/stat") // pid (name) state parent group ...
	if fields := strings.SplitN(stat[strings.LastIndexByte(stat, ')')+1:], " ", 5); len(fields) == 5 {
		parent, _ = strconv.Atoi(fields[2])
		group, _ = strconv.Atoi(fields[3])
	}
	return parent, group
}

// isMember reports whether a command started a process. The supervisor adopts every orphan.
func (c *Call) isMember(pid int) bool {
	self := os.Getpid()
	if caller, err := c.Process(); err == nil && pid == caller {
		return pid != self
	}
	for pid > 1 {
		if pid, _ = c.family(pid); pid == self {
			return true
		}
	}
	return false
}

func (c *Call) hasGroup(group int) bool {
	if _, own := c.family(group); own == group {
		return c.isMember(group)
	}
	entries, _ := os.ReadDir("/proc") // its leader has gone
	for _, e := range entries {
		if pid, err := strconv.Atoi(e.Name()); err == nil {
			if _, own := c.family(pid); own == group {
				return c.isMember(pid)
			}
		}
	}
	return false
}
