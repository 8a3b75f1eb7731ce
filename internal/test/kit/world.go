package kit

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// scratch is not /tmp, of which a sandbox has its own.
const scratch = "/var/tmp"

// A User is who runs usher.
type User struct {
	Name     string
	UID, GID int
}

// Self returns whoever runs the tests.
func Self() User { return User{"self", os.Geteuid(), os.Getegid()} }

// Ordinary returns a user without privileges that the tests can act as.
func Ordinary() User {
	if os.Geteuid() != 0 {
		return User{"ordinary", os.Geteuid(), os.Getegid()}
	}
	const nobody = 65534
	return User{"ordinary", nobody, nobody}
}

// ForEachUser runs a test as an ordinary user and, given the rights, as root.
func ForEachUser(t *testing.T, test func(*testing.T, User)) {
	t.Run("ordinary", func(t *testing.T) { test(t, Ordinary()) })
	t.Run("root", func(t *testing.T) {
		if os.Geteuid() != 0 {
			t.Skip("only root can test as root")
		}
		test(t, User{"root", 0, 0})
	})
}

// A World is one user's home, a workspace, and a directory beside it. All
// paths are real, and everything is removed after the test.
type World struct {
	T    testing.TB
	User User

	Root, Home, Workspace, Outside string
	// Vars are added to the variables that Env returns.
	Vars []string
	// Machine, if set, takes from usher what such a machine lacks.
	Machine Machine
}

// NewWorld returns an empty world that belongs to the user.
func NewWorld(t testing.TB, user User) *World {
	t.Helper()
	root := TempDir(t, user)
	w := &World{T: t, User: user, Root: root}
	w.Home, w.Workspace, w.Outside = w.Mkdir(root, "home"), w.Mkdir(root, "work"), w.Mkdir(root, "outside")
	return w
}

// TempDir returns the real path of an empty directory of the user's, which a
// sandbox can be shown. It is removed after the test.
func TempDir(t testing.TB, user User) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratch, "usher-")
	if err == nil {
		t.Cleanup(func() { RemoveAll(dir) })
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		err = errors.Join(os.Chmod(dir, 0o755), os.Chown(dir, user.UID, user.GID))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// RemoveAll removes a tree, read-only directories included.
func RemoveAll(root string) {
	if os.RemoveAll(root) == nil {
		return
	}
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	os.RemoveAll(root)
}

func (w *World) must(err error) {
	w.T.Helper()
	if err != nil {
		w.T.Fatal(err)
	}
}

// Own gives a tree to the world's user.
func (w *World) Own(root string) {
	w.T.Helper()
	w.must(filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, w.User.UID, w.User.GID))
	}))
}

// path joins the parts. A relative result starts at the workspace.
func (w *World) path(parts ...string) string {
	path := filepath.Join(parts...)
	if !filepath.IsAbs(path) {
		return filepath.Join(w.Workspace, path)
	}
	return path
}

// Mkdir makes a directory of the user's, with its parents, and returns its path.
func (w *World) Mkdir(parts ...string) string {
	w.T.Helper()
	path := w.path(parts...)
	if _, err := os.Stat(path); err != nil {
		w.Mkdir(filepath.Dir(path))
		w.must(os.Mkdir(path, 0o755))
		w.must(os.Lchown(path, w.User.UID, w.User.GID))
	}
	return path
}

// Write makes a file of the user's, with its parents, and returns its path.
func (w *World) Write(path, content string) string {
	w.T.Helper()
	path = w.path(path)
	w.Mkdir(filepath.Dir(path))
	w.must(os.WriteFile(path, []byte(content), 0o644))
	w.Own(path)
	return path
}

// Symlink makes a link of the user's at path, and returns the path.
func (w *World) Symlink(target, path string) string {
	w.T.Helper()
	path = w.path(path)
	w.Mkdir(filepath.Dir(path))
	w.must(os.Symlink(target, path))
	w.Own(path)
	return path
}

// Read returns a file's content, or "" if it cannot be read.
func (w *World) Read(parts ...string) string {
	content, _ := os.ReadFile(w.path(parts...))
	return string(content)
}

// Exists reports whether anything is at a path.
func (w *World) Exists(parts ...string) bool {
	_, err := os.Lstat(w.path(parts...))
	return err == nil
}

// Env returns the user's variables: a home, the system's PATH, and Vars.
func (w *World) Env() []string {
	return append([]string{"HOME=" + w.Home, "PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "LANG=C.UTF-8"}, w.Vars...)
}

// Program returns a command that runs any program as the user, in the workspace.
func (w *World) Program(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.T.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = w.Workspace, w.Env(), 10*time.Second
	cmd.SysProcAttr = new(syscall.SysProcAttr)
	if w.User.UID != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(w.User.UID), Gid: uint32(w.User.GID)}
	}
	return cmd
}

// Command returns a command that runs usher as the user, in the workspace.
func (w *World) Command(args ...string) *exec.Cmd {
	if w.Machine == "" {
		return w.Program(Binary(w.T), args...)
	}
	return w.Program(Restrict(w.T), append([]string{string(w.Machine), Binary(w.T)}, args...)...)
}

// A Machine is a list of restrictions, with commas between.
type Machine string

// The restrictions, on Linux.
const (
	Container  Machine = "container"   // what Docker's default seccomp profile refuses, namespaces among it
	NoMounts   Machine = "no-mounts"   // namespaces can be made, and no mount in them, as on Ubuntu 24.04
	NoLandlock Machine = "no-landlock" // so there is no gate
)

// A Result is a finished command.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs usher to its end.
func (w *World) Run(args ...string) Result {
	w.T.Helper()
	return w.Finish(w.Command(args...))
}

// Finish runs a command to its end.
func (w *World) Finish(cmd *exec.Cmd) Result {
	w.T.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		w.T.Fatalf("%v: %v", cmd.Args, err)
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// Must runs usher, fails the test unless it succeeds, and returns its output.
func (w *World) Must(args ...string) string {
	w.T.Helper()
	result := w.Run(args...)
	if result.Code != 0 {
		w.T.Fatalf("usher %q: exit %d\n%s%s", args, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
