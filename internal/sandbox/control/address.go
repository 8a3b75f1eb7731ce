package control

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/dirs"
)

// Each running sandbox listens at run/NAME@SCOPE in usher's state, which only
// the user can enter and no jail can see. SCOPE stands for the workspace or
// the seat, so a grant need not wait on sandboxes that it is not for.

// An Address is one sandbox's control socket.
type Address struct{ dir, Name, Scope string }

func (a Address) file() string { return a.Name + "@" + a.Scope }

func runDir(d dirs.Dirs) string { return filepath.Join(d.Live(), "run") }

// Scope stands for the workspace or the seat that a sandbox belongs to.
func Scope(l resolve.Location) string {
	kind, sum := "w", sha256.Sum256([]byte(l.Owner()))
	if l.Options.Seat != "" {
		kind = "s"
	}
	return fmt.Sprintf("%s%x", kind, sum[:8])
}

// IsSeat reports whether the sandbox is a seat's.
func (a Address) IsSeat() bool { return strings.HasPrefix(a.Scope, "s") }

// List returns the address of every sandbox that may be running.
func List(d dirs.Dirs) ([]Address, error) {
	entries, err := os.ReadDir(runDir(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var found []Address
	for _, entry := range entries {
		if name, scope, ok := strings.Cut(entry.Name(), "@"); ok {
			found = append(found, Address{runDir(d), name, scope})
		}
	}
	return found, err
}

// within calls f with a path to the socket that fits in a socket address.
func (a Address) within(dir *os.File, f func(*net.UnixAddr) error) error {
	path := filepath.Join(a.dir, a.file())
	if runtime.GOOS == "linux" {
		path = "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + a.file()
	}
	defer runtime.KeepAlive(dir)
	return f(&net.UnixAddr{Net: "unix", Name: path})
}

// ErrEnded means that the sandbox no longer runs.
var ErrEnded = errors.New("it has ended")

// dial connects to the socket, and removes it if its sandbox was killed.
func (a Address) dial() (*net.UnixConn, error) {
	dir, err := os.Open(a.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	// The lock keeps us from taking a socket for stale before it listens.
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_SH); err != nil {
		return nil, err
	}
	defer unlock(dir)
	return a.dialLocked(dir)
}

// unlock does not leave it to Close, as a child that is being forked may hold
// a copy of the descriptor.
func unlock(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_UN) }

func (a Address) dialLocked(dir *os.File) (conn *net.UnixConn, err error) {
	err = a.within(dir, func(addr *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, addr)
		return err
	})
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		os.Remove(filepath.Join(a.dir, a.file()))
		return nil, ErrEnded
	}
	return conn, err
}

// A Socket is a sandbox's end of its address.
type Socket struct {
	listener *net.UnixListener
	Path     string
}

// Close removes the socket.
func (s *Socket) Close() error {
	os.Remove(s.Path)
	return s.listener.Close()
}

// Name returns the name that the user chose for a sandbox, or makes one.
func Name(l resolve.Location) (string, error) {
	name := l.Options.Name
	if name == "" {
		return fmt.Sprintf("%s-%06x", dirs.Slug(filepath.Base(l.HomeOwner())), rand.Uint32N(1<<24)), nil
	} else if !validName(name) {
		return "", fmt.Errorf("--name: %q is not a name; use up to 48 letters, digits, dots, dashes and underscores", name)
	}
	return name, nil
}

// Listen opens a sandbox's socket, unless a running one has its name.
func Listen(l resolve.Location, name string) (*Socket, error) {
	a := Address{runDir(l.Dirs), name, Scope(l)}
	socket := &Socket{Path: filepath.Join(a.dir, a.file())}
	dir, err := openPrivateDir(a.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", a.dir, err)
	}
	defer unlock(dir)
	if l.Options.Name != "" {
		others, _ := List(l.Dirs) // binding fails too if the directory is unreadable
		for _, other := range others {
			if other.Name != name {
				continue
			}
			if conn, err := other.dialLocked(dir); err == nil {
				conn.Close()
				return nil, fmt.Errorf("a sandbox named %s is running already; choose another name, or use usher exec", name)
			}
		}
	}
	err = a.within(dir, func(addr *net.UnixAddr) error {
		socket.listener, err = net.ListenUnix("unix", addr)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open a control socket in %s: %w", a.dir, err)
	}
	socket.listener.SetUnlinkOnClose(false)
	if err := os.Chmod(socket.Path, 0o600); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

func validName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return len(name) <= 48 && strings.Trim(name, allowed) == "" && name[0] != '-' && name[0] != '.'
}

// openPrivateDir opens a directory that only we can enter, making it so.
func openPrivateDir(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := dir.Stat()
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = fmt.Errorf("%s belongs to another user; set USHER_HOME to a directory of your own", path)
	} else if err == nil && info.Mode().Perm() != 0o700 {
		err = dir.Chmod(0o700)
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}
