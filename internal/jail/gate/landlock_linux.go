package gate

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// Writes are the Landlock rights that commands must lack wherever the gate decides.
const Writes = fileWrites | unix.LANDLOCK_ACCESS_FS_REFER |
	unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE |
	unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG |
	unix.LANDLOCK_ACCESS_FS_MAKE_SOCK | unix.LANDLOCK_ACCESS_FS_MAKE_FIFO |
	unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK | unix.LANDLOCK_ACCESS_FS_MAKE_SYM

const fileWrites = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE

// truncateABI is the first version that can refuse to truncate.
const truncateABI = 3

// WallABI is the first version that can refuse to connect. The gate uses nothing of a later one.
const WallABI = 4

// ABI returns the version of the kernel's Landlock, or 0 if it has none.
func ABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// A Ruleset says what Landlock refuses, and where it makes exceptions.
type Ruleset struct {
	Files, Net uint64
	Grants     []Grant
}

// A Grant gives rights at and below a path, if that exists. It reaches through
// mount points.
type Grant struct {
	Path   string
	Access uint64
}

// direct lists where commands open files for writing by themselves. No real
// directory is ever mounted below one of these.
func direct(n *jail.Names) []string {
	devices := append([]string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"}, n.Devices...)
	if n.Wall != nil { // these two are the machine's
		return devices
	}
	return append(devices, "/dev/pts", "/proc")
}

// Ruleset returns the least that Landlock must refuse for the gate to hold.
func (g *Gate) Ruleset() Ruleset {
	r := Ruleset{Files: Writes}
	if g.wall != nil {
		r.Net = unix.LANDLOCK_ACCESS_NET_CONNECT_TCP
	}
	for _, at := range g.direct {
		r.Grants = append(r.Grants, Grant{at, fileWrites})
	}
	return r
}

// Restrict binds the calling thread, and all that it starts, to the rules.
func (r Ruleset) Restrict() error {
	// So that a new kernel is asked for just what the oldest one is, and tests on it speak for both.
	if r.Files > unix.LANDLOCK_ACCESS_FS_TRUNCATE<<1-1 || r.Net > unix.LANDLOCK_ACCESS_NET_CONNECT_TCP<<1-1 {
		return fmt.Errorf("the Landlock rules ask for more than ABI %d has", WallABI)
	}
	if ABI() < truncateABI {
		r.Files &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE // the gate lets no call go on that could
	}
	attr := unix.LandlockRulesetAttr{Handled_access_fs: r.Files, Handled_access_net: r.Net}
	set, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return fmt.Errorf("make the Landlock rules: %w", errno)
	}
	defer unix.Close(int(set))
	for _, grant := range r.Grants {
		if err := addGrant(set, grant.Path, grant.Access&r.Files); err != nil && !errors.Is(err, unix.ENOENT) {
			return fmt.Errorf("make the Landlock rule for %s: %w", grant.Path, err)
		}
	}
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, set, 0, 0); errno != 0 {
		return fmt.Errorf("apply the Landlock rules: %w", errno)
	}
	return nil
}

func addGrant(set uintptr, at string, access uint64) error {
	fd, err := unix.Open(at, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	rule := unix.LandlockPathBeneathAttr{Allowed_access: access, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE, set, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	return failure(errno)
}

func failure(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
