package agents

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/sys/reexec"
	"github.com/usher/usher/internal/test/kit"
)

const (
	isolated                 = "USHER_TEST_ISOLATED"
	privateEtc               = "USHER_TEST_ETC"
	loopback   reexec.Helper = "test-loopback"
)

func init() {
	loopback.Handle(func(argv []string) int {
		fmt.Fprintln(os.Stderr, "isolate the test:", enter(argv))
		return 1
	})
}

// Isolate runs the test again in a network namespace that has only loopback,
// with none of the user's variables. It returns true in that second run:
//
//	if !agents.Isolate(t) {
//		return
//	}
//
// Call it before starting any server. There, Tool and Path still work, and the
// test process's own PATH is Path.
func Isolate(t *testing.T) bool {
	t.Helper()
	return Isolated() || rerun(t, "")
}

// Isolated reports whether this is that second run.
func Isolated() bool { return os.Getenv(isolated) != "" }

// IsolateWithEtc is Isolate with a mount namespace too, in which a nearly empty
// directory covers /etc. The second run gets that directory's own path, at
// which it can add an administrator's files; the first gets "".
func IsolateWithEtc(t *testing.T) string {
	t.Helper()
	if Isolated() {
		return os.Getenv(privateEtc)
	}
	w := kit.NewWorld(t, kit.Self())
	for _, name := range []string{"passwd", "group", "hosts", "nsswitch.conf", "ld.so.cache"} {
		w.Write(filepath.Join(w.Outside, name), w.Read("/etc", name))
	}
	rerun(t, w.Outside)
	return ""
}

// rerun runs the test in its namespaces, and returns false.
func rerun(t *testing.T, etc string) bool {
	t.Helper()
	for _, name := range append(Names(), "node") {
		Tool(t, name)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), self, loopback.Arg(), self, "-test.v", "-test.run="+only(t.Name()))
	cmd.Env = []string{
		isolated + "=1", privateEtc + "=" + etc, Path(), "HOME=" + t.TempDir(), "LANG=C.UTF-8", "CI=" + os.Getenv("CI"),
		"USHER_TEST_TOOLS=" + toolsDir(), "USHER_TEST_BINARY=" + kit.Binary(t), "USHER_TEST_RESTRICT=" + kit.Restrict(t),
		"USHER_TEST_PATIENCE=" + kit.Patience.String(),
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET, Pdeathsig: unix.SIGKILL}
	if attr, uid, gid := cmd.SysProcAttr, os.Geteuid(), os.Getegid(); uid != 0 {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	runtime.LockOSThread() // Pdeathsig follows the thread that started the child
	defer runtime.UnlockOSThread()
	out, err := cmd.CombinedOutput()
	switch {
	case err != nil && !errors.As(err, new(*exec.ExitError)):
		kit.Unavailable(t, "no network namespace: "+err.Error())
	case err == nil && bytes.Contains(out, []byte("--- SKIP: "+t.Name()+" ")):
		t.Skipf("\n%s", out)
	case err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name()+" ")):
		t.Fatalf("in its namespace: %v\n%s", err, out)
	}
	t.Logf("\n%s", out)
	return false
}

// only returns a pattern for one test and those of its subtests that this run
// was asked for.
func only(name string) string {
	var parts []string
	for part := range strings.SplitSeq(name, "/") {
		parts = append(parts, "^"+regexp.QuoteMeta(part)+"$")
	}
	if asked := strings.Split(flag.Lookup("test.run").Value.String(), "/"); len(asked) > len(parts) {
		parts = append(parts, asked[len(parts):]...)
	}
	return strings.Join(parts, "/")
}

// coverEtc mounts dir on /etc, where only this thread and what it runs see it.
func coverEtc(dir string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return unix.Mount(dir, "/etc", "", unix.MS_BIND, "")
}

// enter brings loopback up, drops the right to do so, and becomes argv.
func enter(argv []string) error {
	runtime.LockOSThread()
	if dir := os.Getenv(privateEtc); dir != "" {
		if err := coverEtc(dir); err != nil {
			return err
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request),
		unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0),
	); err != nil {
		return err
	}
	return syscall.Exec(argv[0], argv, os.Environ())
}
