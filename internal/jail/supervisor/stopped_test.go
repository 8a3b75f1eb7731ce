//go:build unix

package supervisor

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A bsdStatus is a wait status as Go reads it on macOS.
type bsdStatus int

func (s bsdStatus) Exited() bool   { return s&0x7f == 0 }
func (s bsdStatus) Signaled() bool { return s&0x7f != 0 && s&0x7f != 0x7f }

func TestAStopIsNeverTakenForAnExit(t *testing.T) {
	const sigstop, sigtstp = 17, 18 // on macOS
	for raw, want := range map[int]bool{sigstop<<8 | 0x7f: true, sigtstp<<8 | 0x7f: true, 0: false, 127 << 8: false, 9: false} {
		if stopped(bsdStatus(raw)) != want || stopped(syscall.WaitStatus(raw)) != want {
			t.Errorf("status %#x: stopped should be %v", raw, want)
		}
	}
	// On Linux the library's method would pass every other test.
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		if text, _ := os.ReadFile(file); !strings.HasSuffix(file, "_test.go") && strings.Contains(string(text), "status.Stopped()") {
			t.Errorf("%s calls WaitStatus.Stopped; call stopped", file)
		}
	}
}
