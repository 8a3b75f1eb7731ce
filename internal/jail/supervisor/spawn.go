//go:build unix

package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/usher/usher/internal/jail"
)

// A spawner starts commands from one thread that has given up its privileges
// for good. Children inherit that state, so no second program has to run
// between the supervisor and a command.
type spawner struct {
	self   string
	bounds jail.Bounds
	work   chan func()
	ready  chan error
}

func newSpawner(self string) *spawner {
	return &spawner{self: self, work: make(chan func()), ready: make(chan error, 1)}
}

// run gives the calling thread to the spawner, until stop.
func (s *spawner) run(restrict bool) {
	runtime.LockOSThread()
	s.ready <- prepareThread(restrict)
	for job := <-s.work; job != nil; job = <-s.work {
		job()
	}
}

func (s *spawner) stop() { s.work <- nil }

// do runs a job on the spawner's thread.
func (s *spawner) do(job func() error) error {
	done := make(chan error)
	s.work <- func() { done <- Catch(job) }
	return <-done
}

func (s *spawner) spawn(req Request, files []*os.File, confiner Confiner) (pid int, err error) {
	err = s.do(func() (err error) {
		pid, err = s.forkExec(req, files, confiner)
		return err
	})
	return pid, err
}

func (s *spawner) forkExec(req Request, files []*os.File, confiner Confiner) (int, error) {
	if len(req.Argv) == 0 {
		return 0, errors.New("there is no command to run")
	}
	if info, err := os.Stat(req.Dir); err != nil || !info.IsDir() || unix.Access(req.Dir, unix.F_OK) != nil {
		return 0, fmt.Errorf("%s is not a directory that the sandbox can see", req.Dir)
	}
	program, err := lookPath(req.Argv[0], req.Env, req.Dir)
	if err != nil {
		return 0, startError(req.Argv[0], err)
	}
	attr := &syscall.ProcAttr{Dir: req.Dir, Env: req.Env, Sys: &syscall.SysProcAttr{Setsid: true}}
	for _, sent := range req.Streams {
		var f *os.File
		if sent && len(files) > 0 {
			f, files = files[0], files[1:]
		} else if f, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err == nil {
			defer f.Close()
		} else {
			return 0, err
		}
		attr.Files = append(attr.Files, f.Fd())
	}
	argv := req.Argv
	if req.Terminal {
		attr.Sys.Setctty = true
		attr.Sys.Ctty = slices.IndexFunc(attr.Files, func(fd uintptr) bool { return term.IsTerminal(int(fd)) })
		program, argv = s.self, append([]string{"usher", sessionHelper.Arg(), program}, argv...)
	}
	wrapper, argv := confiner.Wrap(program, argv)
	if at := path.Join(req.Dir, program); wrapper != program { // the wrapper could only print this
		if path.IsAbs(program) {
			at = program
		}
		if err := cmp.Or(unix.Access(at, unix.X_OK), blameInterpreter(at, req.Dir, nil)); err != nil {
			return 0, startError(req.Argv[0], err)
		}
	}
	return startBounded(s.bounds, attr.Sys, func() (int, error) {
		pid, err := execute(wrapper, argv, attr)
		if err != nil {
			return 0, startError(req.Argv[0], err)
		}
		return pid, nil
	})
}

// execute is ForkExec, except that a script with no #! line runs as in a shell.
func execute(program string, argv []string, attr *syscall.ProcAttr) (int, error) {
	start := func(program string, argv []string) (int, error) {
		defer forking()()
		return syscall.ForkExec(program, argv, attr)
	}
	pid, err := start(program, argv)
	if errors.Is(err, syscall.ENOEXEC) {
		return start("/bin/sh", append([]string{"sh", program}, argv[1:]...))
	}
	if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EACCES) {
		err = blameInterpreter(program, attr.Dir, err)
	}
	return pid, err
}

// lookPath finds a program as a shell in dir would. exec.LookPath can only
// search our own PATH from our own directory.
func lookPath(name string, env []string, dir string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var search string
	for _, entry := range env {
		if value, ok := strings.CutPrefix(entry, "PATH="); ok {
			search = value
		}
	}
	var err error = syscall.ENOENT
	for entry := range strings.SplitSeq(search, ":") {
		if !path.IsAbs(entry) {
			entry = path.Join(dir, entry)
		}
		program := path.Join(entry, name)
		if info, statErr := os.Stat(program); statErr != nil || info.IsDir() {
			continue
		}
		if err = unix.Access(program, unix.X_OK); err == nil {
			return program, nil
		}
	}
	return "", err
}

func startError(name string, err error) *jail.StartError {
	if missing := new(interpreterError); errors.As(err, &missing) {
		return &jail.StartError{Status: missing.status, Message: name + ": " + missing.Error()}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return &jail.StartError{Status: 127, Message: name + ": command not found"}
	}
	return &jail.StartError{Status: 126, Message: name + ": " + err.Error()}
}
