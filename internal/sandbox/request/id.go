package request

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strconv"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/statefile"
)

const stateVersion = 1

func stateDir(d dirs.Dirs) string { return filepath.Join(d.Live(), "requests") }

// lock keeps other ushers from changing the files in stateDir.
func lock(d dirs.Dirs) (unlock func(), err error) {
	return statefile.Lock(filepath.Join(stateDir(d), "lock"))
}

// read decodes one of those files. A missing one leaves the value as it is.
func read(path string, value any, version *int) error {
	*version = stateVersion
	if err := statefile.Read(path, value); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return statefile.CheckVersion(path, *version, stateVersion)
}

// NewID returns an id that no other request of the user's has had, so that an
// answer which comes late can never land on a newer request.
func NewID(d dirs.Dirs) (string, error) {
	unlock, err := lock(d)
	if err != nil {
		return "", err
	}
	defer unlock()
	var sequence struct {
		Version int    `json:"version"`
		Last    uint64 `json:"last"`
	}
	path := filepath.Join(stateDir(d), "sequence.json")
	if err := read(path, &sequence, &sequence.Version); err != nil {
		return "", err
	}
	sequence.Last++
	return strconv.FormatUint(sequence.Last, 10), statefile.Write(path, sequence)
}

// ByAge orders requests from the oldest.
func ByAge(a, b Request) int {
	return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
}
