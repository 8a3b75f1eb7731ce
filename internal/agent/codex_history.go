package agent

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/sys/atomicfile"
)

const (
	// codexMigrated marks a history that has no providers left to rename.
	codexMigrated = "index/usher-version-2"
	maxRollout    = 256 << 20
)

// migrateCodexHistory lets Codex resume the conversations of an earlier usher,
// which put "usher-" before the id of each provider. Codex lists only those of
// the provider in use, and resumes none whose provider is gone.
func migrateCodexHistory(history *os.Root) error {
	if _, err := history.Lstat(codexMigrated); err == nil {
		return nil
	}
	oldID := regexp.MustCompile(`("model_provider(?:_id)?":")usher-([^"\\]*")`)
	found := false
	for _, dir := range []string{"sessions", "archived_sessions"} {
		err := fs.WalkDir(history.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || !strings.HasSuffix(name, ".jsonl") {
				return err
			}
			found = true
			return renameProviders(history, name, oldID)
		})
		if err != nil {
			return err
		}
	}
	// Codex makes its list of conversations anew from their files.
	lists, err := fs.Glob(history.FS(), "index/state_*.sqlite*")
	for _, name := range lists {
		if found {
			err = errors.Join(err, history.Rename(name, "index/replaced-"+path.Base(name)))
		}
	}
	if err != nil {
		return err
	}
	return atomicfile.WriteIn(history, codexMigrated, nil, atomicfile.Options{})
}

// renameProviders edits a conversation in place, with spaces for what it takes
// out, because Codex keeps offsets into the file.
func renameProviders(history *os.Root, name string, oldID *regexp.Regexp) error {
	f, err := history.OpenFile(name, os.O_RDWR|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, maxRollout))
	if err != nil {
		return err
	}
	for _, at := range oldID.FindAllSubmatchIndex(text, -1) {
		renamed := oldID.Expand(nil, []byte("$1$2"), text, at)
		if _, err := f.WriteAt(append(renamed, bytes.Repeat([]byte(" "), len("usher-"))...), int64(at[0])); err != nil {
			return err
		}
	}
	return nil
}
