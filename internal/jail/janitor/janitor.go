//go:build unix

// Package janitor removes what a jail keeps on the machine, even if usher is
// killed. A small process outside the jail waits for usher's end of a pipe to
// close, and then does the chores that it was sent.
package janitor

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/reexec"
)

const helper reexec.Helper = "janitor"

func init() { helper.Handle(await) }

// A Kind says what is at a path, and so how to remove it.
type Kind byte

// The kinds of thing to remove.
const (
	Tree   Kind = 't' // a directory and all in it
	Group  Kind = 'g' // a control group
	Socket Kind = 's' // a Unix socket, which usher removes itself unless it is killed
)

type chore struct {
	kind Kind
	path string
}

// A Janitor starts its process with its first chore. The zero value is ready.
type Janitor struct {
	mu      sync.Mutex
	pipe    *os.File
	process *os.Process
	chores  []chore
}

// Add has a path removed in the end. Call it before creating the path.
func (j *Janitor) Add(kind Kind, path string) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.process == nil {
		if err := j.start(); err != nil {
			return fmt.Errorf("start the process that cleans up: %w", err)
		}
	}
	if kind != Socket {
		j.chores = append(j.chores, chore{kind, path})
	}
	_, err := fmt.Fprintf(j.pipe, "%c%s\x00", kind, path)
	return err
}

func (j *Janitor) start() (err error) {
	self := "/proc/self/exe"
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return err
		}
	}
	far, near, err := os.Pipe()
	if err != nil {
		return err
	}
	defer far.Close()
	j.process, err = os.StartProcess(self, []string{"usher", helper.Arg()}, &os.ProcAttr{
		Dir: "/", Env: []string{"GOMAXPROCS=1"}, Files: []*os.File{far, nil, nil}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if j.pipe = near; err != nil {
		near.Close()
	}
	return err
}

// Close does the chores now, and ends the janitor's process.
func (j *Janitor) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.process == nil {
		return nil
	}
	var errs []error
	for _, c := range j.chores {
		errs = append(errs, c.do())
	}
	_ = j.process.Kill()
	_, _ = j.process.Wait()
	j.pipe.Close()
	j.process, j.chores = nil, nil
	return errors.Join(errs...)
}

func await([]string) int {
	signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // a service manager signals us along with usher
	var chores []chore
	for in := bufio.NewReader(os.Stdin); ; {
		record, err := in.ReadString(0)
		if err != nil {
			break
		}
		if len(record) > 2 {
			chores = append(chores, chore{Kind(record[0]), record[1 : len(record)-1]})
		}
	}
	var working sync.WaitGroup
	for _, c := range chores {
		working.Go(func() { _ = c.do() }) // nobody is left to tell
	}
	working.Wait()
	return 0
}

// do keeps trying for a while, as the jail's processes may still be dying.
func (c chore) do() error {
	remove, patience := os.Remove, 10*time.Second
	switch c.kind {
	case Tree:
		remove = RemoveTree
	case Socket:
		remove, patience = removeSocket, 100*time.Millisecond // after that, a new sandbox has the name
	case Group:
	}
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err := remove(c.path); err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if time.Now().After(deadline) {
			return err
		}
	}
}

func removeSocket(path string) error {
	// The whole path may be too long for a socket address.
	if err := os.Chdir(filepath.Dir(path)); err != nil {
		return err
	}
	conn, err := net.Dial("unix", "./"+filepath.Base(path))
	if err == nil {
		conn.Close()
		return errors.New("the socket is in use")
	}
	if !errors.Is(err, syscall.ECONNREFUSED) {
		return err
	}
	return os.Remove(path)
}

// RemoveTree removes a directory that a sandbox has written in, whatever
// permissions it left there.
func RemoveTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = root.Chmod(path, 0o700)
		}
		return nil // RemoveAll reports what is still in the way
	})
	return os.RemoveAll(dir)
}
