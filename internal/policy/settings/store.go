package settings

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// stateVersion is the version of the files of saved grants and of trust.
const stateVersion = 1

// locked runs change while no other usher changes grants or trust. Readers
// need no lock, as files are only ever replaced whole.
func locked(d dirs.Dirs, change func() error) error {
	if err := os.MkdirAll(d.State, 0o700); err != nil {
		return fmt.Errorf("cannot save: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	lock := flock.New(filepath.Join(d.State, "settings.lock"))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); err != nil {
		return fmt.Errorf("cannot lock %s: %w; see whether another usher is stuck", lock.Path(), err)
	}
	defer lock.Close()
	return change()
}

// readState fills value from one of usher's own records. It returns the
// record's tree, which is nil when there is no such file.
func readState(path string, value any) (*node, error) {
	raw, found, err := readIfThere(path)
	if err != nil || !found {
		return nil, err
	}
	const advice = "usher cannot use this record; repair or remove it"
	doc, err := jsonfile.Parse(path, raw)
	if err != nil {
		return nil, fmt.Errorf("%w\n%s", err, advice)
	}
	version := 0
	if n := doc.Root.Get("version"); n != nil {
		version, _ = wholeNumber(n)
	}
	if version > stateVersion {
		return nil, fmt.Errorf("%s is of version %d, and this usher reads up to %d; upgrade usher", path, version, stateVersion)
	}
	if version < 1 {
		return nil, fmt.Errorf("%s has no version\n%s", path, advice)
	}
	if err := json.Unmarshal(doc.JSON(), value); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", path, err, advice)
	}
	return doc.Root, nil
}

func writeState(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	// What could not be read again would stop every launch.
	text = append(text, '\n')
	if _, err := jsonfile.Parse(path, text); err != nil {
		return fmt.Errorf("cannot save: %w; grant directories in place of their files", err)
	}
	return replace(path, text)
}

// replace gives a file new content in one step, keeping its mode and any link
// that leads to it. The caller holds the lock.
func replace(path string, text []byte) error {
	path = realPath(path)
	if info, err := os.Stat(path); err == nil && info.Mode()&0o200 == 0 {
		return fmt.Errorf("cannot save: %s is read-only; make it writable, or edit it yourself", path)
	}
	err := atomicfile.Write(path, text, atomicfile.Options{KeepMode: true, Sync: true, Locked: true})
	if err == nil {
		return nil
	}
	if (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)) && shrink(path, text) {
		return nil
	}
	return fmt.Errorf("cannot save %s, which is unchanged: %w", path, err)
}

// shrink overwrites a file with shorter JSON, which needs no free space, so a
// sandbox that fills the disk cannot keep a grant saved. The padding makes the
// file whole after the one write.
func shrink(path string, text []byte) bool {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() < int64(len(text)) {
		return false
	}
	if _, err := f.Write(slices.Concat(text, bytes.Repeat([]byte(" "), int(info.Size())-len(text)))); err != nil {
		return false
	}
	_ = f.Truncate(int64(len(text))) // only the padding is at stake
	return f.Sync() == nil
}
