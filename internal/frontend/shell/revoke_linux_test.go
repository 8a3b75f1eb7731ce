package shell_test

import (
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestRemoveDirEndsTheJobsThatWouldKeepIt(t *testing.T) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		kit.Unavailable(t, "bubblewrap is not installed")
	}
	w := kit.NewWorld(t, kit.Ordinary())
	w.Must("add-dir", w.Outside)
	s, _ := openScreen(t, w, "--backend", "bwrap")
	s.press("mkfifo held; (exec 3<>held; echo up$((1+1)); exec sleep 600) &\r", "up2")
	// A pipe can be opened for writing, without waiting, only while it has a reader.
	jobRuns := func() bool {
		f, err := os.OpenFile(w.Workspace+"/held", os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			f.Close()
		}
		return err == nil
	}
	if !jobRuns() {
		t.Fatal("the job did not start")
	}
	s.press("/remove-dir "+w.Outside+"\r", "Removed")
	kit.Eventually(t, "the job's end", func() bool { return !jobRuns() })
}
