//go:build unix

package agent

import (
	"errors"
	"os"
	"syscall"
)

// claim reports whether it got the only lock on an open directory. The lock
// ends with the file, or with this process however that ends.
func claim(dir *os.File) (bool, error) {
	err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}
