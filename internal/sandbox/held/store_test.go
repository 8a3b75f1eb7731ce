package held_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sandbox/held"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit"
)

func TestAChangeHeldInVersionOneCanBeApproved(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	store := held.Store{Dirs: dirs.Dirs{State: w.Outside}}
	if err := errors.Join(os.CopyFS(w.Outside, os.DirFS("testdata/v1")), os.Chmod(w.Write(".envrc", "old\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	records, _ := filepath.Glob(w.Outside + "/held/*/*/record.json")
	w.Write(records[0], strings.ReplaceAll(w.Read(records[0]), "/workspace", w.Workspace))
	review, err := store.Show("1")
	if err == nil {
		err = store.Apply(request.Answer{ID: "1", Approve: true, Digest: review.Digest})
	}
	if got := w.Read(".envrc"); err != nil || got != "new\n" {
		t.Errorf("the file holds %q: %v", got, err)
	}
}
