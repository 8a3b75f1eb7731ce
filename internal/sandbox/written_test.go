package sandbox

import (
	"os"
	"testing"

	"github.com/usher/usher/internal/dirs"
)

func TestMarksOfVersionOneHoldUntilTheirDirectoryIsGone(t *testing.T) {
	s := site{dirs: dirs.Dirs{State: t.TempDir()}}
	if err := os.CopyFS(s.dirs.State, os.DirFS("testdata/state-v1")); err != nil {
		t.Fatal(err)
	}
	if !s.onceWritten("/projects/app") || !s.onceWritten("/usr") || s.onceWritten("/projects") {
		t.Fatal("the marks were misread")
	}
	if err := ForgetMissing(s.dirs); err != nil || s.onceWritten("/projects/app") || !s.onceWritten("/usr") {
		t.Errorf("the wrong marks were removed: %v", err)
	}
}
