package statefile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// ErrLocked means that another holder has the lock.
var ErrLocked = errors.New("locked")

// Lock takes a lock that ends with the process.
func Lock(path string) (unlock func(), err error) {
	lock := flock.New(path)
	if err := patiently(path, lock.TryLock); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// patiently tries for only long enough to outlast a look by Locked, or a holder
// that is just dying.
func patiently(path string, try func() (locked bool, err error)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Second); ; time.Sleep(20 * time.Millisecond) {
		switch locked, err := try(); {
		case err != nil:
			return fmt.Errorf("lock %s: %w", path, err)
		case locked:
			return nil
		case time.Now().After(deadline):
			return ErrLocked
		}
	}
}

// Locked reports whether someone holds the lock.
func Locked(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}
