package statefile

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"os"
	"sync"
	"syscall"
)

// A named lock is a record lock on one byte of a file, so a process holds any
// number of them with one descriptor. The kernel gives such locks to the whole
// process, and drops them all when it closes any descriptor of that file. So
// each file is opened once, and goroutines are kept apart here.
var named = struct {
	sync.Mutex
	files map[string]*lockFile
}{files: map[string]*lockFile{}}

type lockFile struct {
	*os.File
	held map[string]bool
}

// LockName is Lock for one of many names that share a file.
func LockName(path, name string) (unlock func(), err error) {
	err = patiently(path, func() (locked bool, err error) {
		err = withLockFile(path, os.O_CREATE, func(f *lockFile) error {
			if f.held[name] {
				return nil
			}
			_, err := f.control(syscall.F_SETLK, syscall.F_WRLCK, name)
			if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
				return nil
			}
			if locked = err == nil; locked {
				f.held[name] = true
			}
			return err
		})
		return locked, err
	})
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(func() {
		_ = withLockFile(path, 0, func(f *lockFile) error { // it is open, and the lock is ours
			delete(f.held, name)
			_, err := f.control(syscall.F_SETLK, syscall.F_UNLCK, name)
			return err
		})
	}), nil
}

// NameLocked reports whether someone holds a name's lock.
func NameLocked(path, name string) (locked bool) {
	_ = withLockFile(path, 0, func(f *lockFile) error { // with no file, nobody does
		found, err := f.control(syscall.F_GETLK, syscall.F_WRLCK, name)
		locked = f.held[name] || err == nil && found != syscall.F_UNLCK
		return err
	})
	return locked
}

func withLockFile(path string, flag int, use func(*lockFile) error) error {
	named.Lock()
	defer named.Unlock()
	f := named.files[path]
	if f == nil {
		file, err := os.OpenFile(path, os.O_RDWR|flag, 0o600)
		if err != nil {
			return err
		}
		f = &lockFile{file, map[string]bool{}}
		named.files[path] = f
	}
	err := use(f)
	if len(f.held) == 0 {
		delete(named.files, path)
		err = errors.Join(err, f.Close())
	}
	return err
}

// control applies a command to a name's byte, and returns the kind of lock
// that the kernel answers with.
func (f *lockFile) control(command int, kind int16, name string) (int16, error) {
	sum := sha256.Sum256([]byte(name))
	lock := syscall.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(sum[:]) >> 2), Len: 1}
	err := syscall.FcntlFlock(f.Fd(), command, &lock)
	return lock.Type, err
}
