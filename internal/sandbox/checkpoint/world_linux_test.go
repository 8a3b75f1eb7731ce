package checkpoint_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/test/kit"
)

type world struct{ *kit.World }

func newWorld(t *testing.T, user kit.User) world {
	w := world{kit.NewWorld(t, user)}
	w.Write(w.Home+"/.gitconfig", "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
	return w
}

func ordinary(t *testing.T) world {
	t.Parallel()
	return newWorld(t, kit.Ordinary())
}

func (w world) outside(script string) string {
	w.T.Helper()
	r := w.Finish(w.Program("sh", "-ec", script))
	if r.Code != 0 {
		w.T.Fatalf("%.300s: status %d\n%s", script, r.Code, r.Stderr)
	}
	return r.Stdout
}

// inside runs a script with checkpoints.
func (w world) inside(script string, flags ...string) {
	w.T.Helper()
	w.Must(append(append([]string{"run", "--checkpoint"}, flags...), "--", "sh", "-ec", script)...)
}

func (w world) list() (l checkpoint.Listing) {
	w.T.Helper()
	if err := json.Unmarshal([]byte(w.Must("checkpoints", "--json")), &l); err != nil || l.Version != 1 {
		w.T.Fatalf("version %d: %v", l.Version, err)
	}
	return l
}

func (w world) has(text string, parts ...string) {
	w.T.Helper()
	for _, part := range parts {
		if unwanted, not := strings.CutPrefix(part, "!"); strings.Contains(text, unwanted) == not {
			w.T.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func (w world) fails(args ...string) string {
	w.T.Helper()
	r := w.Run(args...)
	if r.Code == 0 {
		w.T.Errorf("usher %v succeeded:\n%s", args, r.Stdout)
	}
	return r.Stderr
}

func (w world) same(want, got map[string]string) {
	w.T.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		w.T.Fatalf("(-want +got):\n%s", diff)
	}
}

// tree describes each name below a directory by its mode and its content or target.
func tree(root string) map[string]string {
	all := make(map[string]string)
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
		if info, err := os.Lstat(path); err == nil {
			target, _ := os.Readlink(path)
			var data []byte
			if info.Mode().IsRegular() {
				data, _ = os.ReadFile(path)
			}
			all[path[len(root):]] = fmt.Sprintf("%v %q %.8x", info.Mode(), target, sha256.Sum256(data))
		}
		return nil
	})
	return all
}

func (w world) store() string {
	found, _ := filepath.Glob(w.Home + "/.local/state/usher/*/checkpoints/*")
	direct, _ := filepath.Glob(w.Home + "/.local/state/usher/checkpoints/*")
	if found = append(found, direct...); len(found) != 1 {
		w.T.Fatalf("the stores are %v", found)
	}
	return found[0]
}
