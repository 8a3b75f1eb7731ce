//go:build unix

package survey

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func tempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func TestFollowDistrustsWhatASandboxCouldSteer(t *testing.T) {
	base := tempDir(t)
	for _, dir := range []string{"work/sub", "tools"} {
		must(t, os.MkdirAll(filepath.Join(base, dir), 0o755))
	}
	for link, target := range map[string]string{"current": "tools", "work/out": "../tools", "round": "work/out", "loop": "loop", "up": "work/sub/../../tools"} {
		must(t, os.Symlink(target, filepath.Join(base, link)))
	}
	v := New(dirs.Dirs{Home: base + "/home"}, []string{base + "/work"})
	for _, c := range []struct {
		path, want string
		trusted    bool
	}{
		{"tools", "tools", true},
		{"current/missing", "tools/missing", true},
		{"workshop", "workshop", true},
		{"work/sub", "work/sub", false},
		{"work/out", "tools", false},
		{"round", "tools", false},
		{"up", "tools", false},
		{"loop", "loop", false},
	} {
		if got, trusted := v.Follow(base + "/" + c.path); got != base+"/"+c.want || trusted != c.trusted {
			t.Errorf("%s leads to %s, trusted %v; want %s, %v", c.path, got, trusted, c.want, c.trusted)
		}
	}
}

func TestReadsAreBoundedAndNeverBlock(t *testing.T) {
	dir := tempDir(t)
	must(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	must(t, os.WriteFile(dir+"/big", nil, 0o600))
	must(t, os.Truncate(dir+"/big", 1<<30))
	if _, err := ReadFile(dir + "/fifo"); err == nil {
		t.Error("a FIFO was read as a file")
	}
	if _, err := ReadDir(dir+"/fifo", 1); !Missing(err) {
		t.Errorf("a FIFO as a directory: %v", err)
	}
	if _, err := ReadFile(dir + "/big"); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("an oversized file: %v", err)
	}
	if entries, err := ReadDir(dir, 1); len(entries) != 1 || !errors.Is(err, ErrTooMany) {
		t.Errorf("two entries with a limit of one: %v, %v", entries, err)
	}
}

func TestWriteConfigKeepsChangesUntilTheOriginalChanges(t *testing.T) {
	home := tempDir(t)
	file := home + "/.tool/config"
	step := func(text, want string) string {
		t.Helper()
		must(t, WriteConfig(home, ".tool/config", text))
		data, err := os.ReadFile(file)
		if _, got, _ := strings.Cut(string(data), "\n"); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
		return string(data)
	}
	must(t, os.WriteFile(file, []byte(step("a\n", "a\n")+"mine\n"), 0o600))
	step("a\n", "a\nmine\n")
	step("b\n", "b\n")
	step("", "")
}

func TestWriteConfigWritesNothingOutsideTheHome(t *testing.T) {
	home, outside := tempDir(t), tempDir(t)
	must(t, os.Symlink(outside, home+"/.tool"))
	must(t, os.Symlink(outside+"/file", home+"/.rc"))
	if err := WriteConfig(home, ".tool/config", "a"); err == nil {
		t.Error("a link out of the home was followed without an error")
	}
	must(t, WriteConfig(home, ".rc", "a"))
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Errorf("written outside: %v", entries)
	}
}

func TestAGrantOfTheWholeDiskReachesAllButThePrivateDirectories(t *testing.T) {
	v := New(dirs.Dirs{Home: "/no-such/home"}, []string{"/", "/no-such/home/app"})
	for path, want := range map[string]bool{"/opt/tool": true, "/no-such/home/app/x": true, "/no-such/home/tool": false, "/tmp/tool": false} {
		if v.Writable(path) != want {
			t.Errorf("%s is writable: %v", path, !want)
		}
	}
}
