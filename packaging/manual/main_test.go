package main

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPagesKeepWhatTheHelpSays(t *testing.T) {
	dir := t.TempDir()
	if err := generate(dir); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"usher": "usher-run(1)", "usher-run": "'**/.env'", "usher-daemon-run": "--interval"} {
		file, err := os.Open(filepath.Join(dir, "man1", name+".1.gz"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		zip, err := gzip.NewReader(file)
		if err != nil {
			t.Fatal(err)
		}
		if page, err := io.ReadAll(zip); err != nil || !strings.Contains(string(page), want) {
			t.Errorf("%s lacks %q (%v):\n%s", name, want, err, page)
		}
	}
}
