package gate

import (
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// Landlock does not cover modes, owners, times or extended attributes. So none
// of these calls is ever let go on.

// A setter changes the file behind a handle.
type setter func(file int) error

func (c *Call) set(a argument, flags int, change setter) error {
	if flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return unix.EINVAL
	}
	p, err := c.findFile(a, flags&unix.AT_SYMLINK_NOFOLLOW == 0, flags&unix.AT_EMPTY_PATH != 0)
	if err != nil {
		return err
	}
	return c.setAt(&p, change)
}

func (c *Call) setOn(fd int, change setter) error {
	if fd < 0 {
		return unix.EBADF
	}
	p, err := c.placeOfDescriptor(fd)
	if err != nil {
		return err
	}
	return c.setAt(&p, change)
}

func (c *Call) setAt(p *Place, change setter) error {
	nameless := p.Dir < 0 && p.Path == "" && (p.kind == unix.S_IFIFO || p.kind == unix.S_IFSOCK)
	// Under mounts, those of the machine's devices are read-only.
	inherited := func() bool { return (c.wall == nil || p.kind == unix.S_IFREG) && c.alreadyOpen(p, unix.O_WRONLY) }
	terminal := c.wall != nil && c.wall.hasTerminal(p.Path)
	if !terminal && (p.Dir >= 0 || !nameless && c.match(p).action != jail.Allow && !inherited()) {
		if err := c.admit(p, &write{change: jail.SetAttributes}); errors.Is(err, errDone) {
			return nil
		} else if err != nil {
			return err
		}
	}
	file, err := c.handleAt(p)
	if err != nil {
		return err
	}
	return c.outcome(p, jail.SetAttributes, change(file))
}

// chmod returns the setter for the mode in argument i.
func (c *Call) chmod(i int) setter {
	return func(file int) error { return unix.Fchmodat(c.fds, itoa(file), uint32(c.Args[i]), 0) }
}

// chown returns the setter for the owner and group from argument i.
func (c *Call) chown(i int) setter {
	return func(file int) error { return unix.Fchownat(file, "", c.Int(i), c.Int(i+1), unix.AT_EMPTY_PATH) }
}

// The units in which calls give the fraction of a time, in nanoseconds.
const (
	seconds      = 0 // there is none
	nanoseconds  = 1
	microseconds = 1000
)

func (c *Call) setTimes(a argument, flags int, address uint64, unit int64) error {
	var times []unix.Timespec
	if address != 0 {
		raw := make([]byte, 32)
		if unit == seconds {
			raw = raw[:16]
		}
		if err := c.Read(address, raw); err != nil {
			return err
		}
		for _, half := range [][]byte{raw[:len(raw)/2], raw[len(raw)/2:]} {
			t := unix.Timespec{Sec: int64(binary.NativeEndian.Uint64(half))}
			if unit != seconds {
				t.Nsec = int64(binary.NativeEndian.Uint64(half[8:]))
			}
			if unit == microseconds && uint64(t.Nsec) >= 1e6 {
				return unix.EINVAL
			}
			t.Nsec *= unit
			times = append(times, t)
		}
		if times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
			return nil
		}
	}
	change := func(file int) error { return unix.UtimesNanoAt(c.fds, itoa(file), times, 0) }
	if a.address == 0 && a.dir != cwd {
		return c.setOn(a.dir, change)
	}
	return c.set(a, flags, change)
}

func (c *Call) setxattr(file int) error {
	const maxValue = 64 << 10
	name, err := c.Text(c.Args[1])
	if err != nil {
		return err
	} else if c.Args[3] > maxValue {
		return unix.E2BIG
	}
	value := make([]byte, c.Args[3])
	if err := c.Read(c.Args[2], value); err != nil {
		return err
	}
	return unix.Setxattr(ownPath(file), name, value, c.Int(4))
}

func (c *Call) removexattr(file int) error {
	name, err := c.Text(c.Args[1])
	if err != nil {
		return err
	}
	return unix.Removexattr(ownPath(file), name)
}
