package resolve

import (
	"os"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
)

func TestMarksOfVersionOneHoldUntilTheirDirectoryIsGone(t *testing.T) {
	s := Location{Dirs: dirs.Dirs{State: t.TempDir()}}
	if err := os.CopyFS(s.Dirs.State, os.DirFS("../testdata/state-v1")); err != nil {
		t.Fatal(err)
	}
	if !s.onceWritten("/projects/app") || !s.onceWritten("/usr") || s.onceWritten("/projects") {
		t.Fatal("the marks were misread")
	}
	if err := ForgetMissing(s.Dirs); err != nil || s.onceWritten("/projects/app") || !s.onceWritten("/usr") {
		t.Errorf("the wrong marks were removed: %v", err)
	}
}
