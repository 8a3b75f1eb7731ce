package atomicfile

import (
	"io/fs"
	"os"
	"testing"
)

func TestAModeIsKeptOnlyWhenAsked(t *testing.T) {
	for keep, want := range map[bool]fs.FileMode{false: 0o600, true: 0o664} {
		path := t.TempDir() + "/new/file"
		if err := Write(path, []byte("old"), Options{}); err != nil || os.Chmod(path, 0o664) != nil {
			t.Fatal(err)
		}
		if err := Write(path, []byte("new"), Options{KeepMode: keep, Sync: true}); err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(path)
		if info, _ := os.Stat(path); string(data) != "new" || info.Mode() != want {
			t.Errorf("got %q with mode %v, want mode %v", data, info.Mode(), want)
		}
	}
}

func TestAFailureLeavesNoDraft(t *testing.T) {
	dir := t.TempDir()
	if err := os.MkdirAll(dir+"/taken/full", 0o700); err != nil {
		t.Fatal(err)
	}
	err := Write(dir+"/taken", nil, Options{})
	if left, _ := os.ReadDir(dir); err == nil || len(left) != 1 {
		t.Errorf("got %v, leaving %v", err, left)
	}
}
