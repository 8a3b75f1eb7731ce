package statefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/usher/usher/internal/sys/reexec"
)

// holder tries to take a name, says how that went, and keeps it until its input ends.
const holder reexec.Helper = "holder"

func init() {
	holder.Handle(func(args []string) int {
		_, err := LockName(args[0], args[1])
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return 0
	})
}

func holdElsewhere(t *testing.T, path, name string) (taken bool, kill func()) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], holder.Arg(), path, name)
	_, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	line, _ := bufio.NewReader(out).ReadString('\n')
	if line != "<nil>\n" && line != "locked\n" {
		t.Fatalf("the other process says %q", line)
	}
	return line == "<nil>\n", kill
}

func mustLock(t *testing.T, path, name string) (unlock func()) {
	t.Helper()
	unlock, err := LockName(path, name)
	if err != nil {
		t.Fatalf("lock %s: %v", name, err)
	}
	t.Cleanup(unlock)
	return unlock
}

func TestANameIsHeldByOneProcessUntilThatIsKilled(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "new", "locks")
	taken, kill := holdElsewhere(t, path, "a")
	if _, err := LockName(path, "a"); !taken || !errors.Is(err, ErrLocked) || !NameLocked(path, "a") || NameLocked(path, "b") {
		t.Fatalf("taken elsewhere: %v; then here: %v", taken, err)
	}
	mustLock(t, path, "b")
	kill()
	mustLock(t, path, "a")
}

func TestANameIsHeldOnceWithinAProcess(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "locks")
	unlock := mustLock(t, path, "a")
	if _, err := LockName(path, "a"); !errors.Is(err, ErrLocked) || !NameLocked(path, "a") {
		t.Fatalf("the second try gave %v", err)
	}
	if unlock(); NameLocked(path, "a") {
		t.Fatal("it is still locked")
	}
}

func TestOtherNamesComingAndGoingLeaveALockInPlace(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "locks")
	mustLock(t, path, "kept")
	mustLock(t, path, "released")()
	NameLocked(path, "looked at")
	for name, want := range map[string]bool{"kept": false, "released": true} {
		if taken, _ := holdElsewhere(t, path, name); taken != want {
			t.Errorf("another process took %q: %v", name, taken)
		}
	}
}

func TestManyNamesShareOneDescriptor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "locks")
	open := func() int {
		entries, err := os.ReadDir("/dev/fd")
		if err != nil {
			t.Fatal(err)
		}
		return len(entries)
	}
	mustLock(t, path, "first")
	before := open()
	for i := range 100 {
		mustLock(t, path, strconv.Itoa(i))
	}
	if after := open(); after > before {
		t.Errorf("100 more names took %d more descriptors", after-before)
	}
}
