package sandbox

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

	"github.com/usher/usher/internal/dirs"
)

// Each running sandbox listens at run/NAME@SCOPE in usher's state, which only
// the user can enter and no jail can see. SCOPE stands for the workspace or
// the seat, so a grant need not wait on sandboxes that it is not for.

// An address is one sandbox's control socket.
type address struct{ dir, name, scope string }

func (a address) file() string { return a.name + "@" + a.scope }

func runDir(d dirs.Dirs) string { return filepath.Join(d.Live(), "run") }

func (s *site) scope() string {
	kind, sum := "w", sha256.Sum256([]byte(s.owner()))
	if s.opts.Seat != "" {
		kind = "s"
	}
	return fmt.Sprintf("%s%x", kind, sum[:8])
}

func addresses(d dirs.Dirs) ([]address, error) {
	entries, err := os.ReadDir(runDir(d))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var found []address
	for _, entry := range entries {
		if name, scope, ok := strings.Cut(entry.Name(), "@"); ok {
			found = append(found, address{runDir(d), name, scope})
		}
	}
	return found, err
}

// within calls f with a path to the socket that fits in a socket address.
func (a address) within(dir *os.File, f func(*net.UnixAddr) error) error {
	path := filepath.Join(a.dir, a.file())
	if runtime.GOOS == "linux" {
		path = "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + a.file()
	}
	defer runtime.KeepAlive(dir)
	return f(&net.UnixAddr{Net: "unix", Name: path})
}

var errEnded = errors.New("it has ended")

// dial connects to the socket, and removes it if its sandbox was killed.
func (a address) dial() (*net.UnixConn, error) {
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

func (a address) dialLocked(dir *os.File) (conn *net.UnixConn, err error) {
	err = a.within(dir, func(addr *net.UnixAddr) error {
		conn, err = net.DialUnix("unix", nil, addr)
		return err
	})
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		os.Remove(filepath.Join(a.dir, a.file()))
		return nil, errEnded
	}
	return conn, err
}

type controlSocket struct {
	*net.UnixListener
	path string
}

// claimName names the sandbox and opens its control socket, if it gets one.
func (s *Sandbox) claimName() (*controlSocket, error) {
	s.name = s.opts.Name
	if s.name == "" {
		s.name = fmt.Sprintf("%s-%06x", dirs.Slug(filepath.Base(s.homeOwner())), rand.Uint32N(1<<24))
	} else if !validName(s.name) {
		return nil, fmt.Errorf("--name: %q is not a name; use up to 48 letters, digits, dots, dashes and underscores", s.name)
	}
	if s.opts.Bare {
		return nil, nil
	}
	a := address{runDir(s.dirs), s.name, s.scope()}
	socket := &controlSocket{path: filepath.Join(a.dir, a.file())}
	dir, err := openPrivateDir(a.dir)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", a.dir, err)
	}
	defer unlock(dir)
	if s.opts.Name != "" {
		others, _ := addresses(s.dirs) // binding fails too if the directory is unreadable
		for _, other := range others {
			if other.name != s.name {
				continue
			}
			if conn, err := other.dialLocked(dir); err == nil {
				conn.Close()
				return nil, fmt.Errorf("a sandbox named %s is running already; choose another name, or use usher exec", s.name)
			}
		}
	}
	err = a.within(dir, func(addr *net.UnixAddr) error {
		socket.UnixListener, err = net.ListenUnix("unix", addr)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("open a control socket in %s: %w", a.dir, err)
	}
	socket.SetUnlinkOnClose(false)
	s.onClose(func() error {
		os.Remove(socket.path)
		return socket.Close()
	})
	return socket, os.Chmod(socket.path, 0o600)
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
