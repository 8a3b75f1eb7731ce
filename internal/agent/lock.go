package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const (
	lockStale = time.Minute
	lockTouch = 2 * time.Second
	lockRetry = 50 * time.Millisecond
)

// lockByDirectory takes a lock in the way that Claude Code and pi do, so it
// shuts them out too: the holder makes a directory and keeps its time fresh.
func lockByDirectory(ctx context.Context, path string) (unlock func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, lockStale+refreshTimeout)
	defer cancel()
	for {
		err := os.Mkdir(path, 0o700)
		if err == nil {
			return holdLock(path), nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		if info, err := os.Lstat(path); err == nil && time.Since(info.ModTime()) > lockStale && os.Remove(path) == nil {
			continue
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("another program holds %s", path)
		case <-time.After(lockRetry):
		}
	}
}

func holdLock(path string) (unlock func()) {
	stop := make(chan struct{})
	go func() {
		for {
			select {
			case <-stop:
				return
			case now := <-time.After(lockTouch):
				_ = os.Chtimes(path, now, now)
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		os.Remove(path)
	}
}
