package bwrap

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/sys/wire"
)

// bare is the plan that asks nothing of bubblewrap but its namespaces. It also
// serves to ask a supervisor for an audit, which needs only its own layout.
func bare() jail.Plan {
	return jail.Plan{Workspace: "/", Mounts: []jail.Mount{{Path: "/", Kind: jail.Empty}}}
}

func bareWith(names *jail.Names) jail.Plan {
	plan := bare()
	plan.Names = names
	return plan
}

// A failure is what bubblewrap said when it gave up.
type failure string

func (f failure) Error() string { return string(f) }

// launch runs bubblewrap, and returns its supervisor once that has passed its audit.
func (s *generations) launch(l *layout, names *jail.Names) (*remote.Jail, error) {
	args, err := l.arguments()
	if err != nil {
		return nil, err
	}
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(l); err != nil {
		return nil, err
	}
	files, err := inMemory(encoded.String(), strings.Join(args, "\x00")+"\x00", "")
	defer wire.CloseAll(files)
	if err != nil {
		return nil, err
	}
	stderr := files[2]
	j, err := remote.Spawn(remote.Launch{
		Program: s.program, Argv: []string{s.program, "--args", strconv.Itoa(argumentsFD), jail.SelfPath, initHelper.Arg()},
		Files: files[:2], Stderr: stderr, Self: jail.SelfPath,
	})
	if err != nil {
		return nil, failure(err.Error())
	}
	j.OnQuestion(s.decide)
	if err = j.Bound(s.bounds); err == nil {
		err = j.Apply(bareWith(names))
	}
	if err == nil {
		return j, nil
	}
	j.Close()
	if errors.Is(err, remote.ErrGone) {
		said, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 1024))
		line, _, _ := strings.Cut(strings.TrimPrefix(string(said), "bwrap: "), "\n")
		return nil, failure(cmp.Or(line, "bubblewrap ended without a word"))
	}
	return nil, err
}

// blame tells a machine that stops bubblewrap from a plan that does. It tries,
// since bubblewrap's wording differs between versions.
func (s *generations) blame(err error) error {
	if !errors.As(err, new(failure)) {
		return err
	}
	if l, surveyErr := survey(bare(), s.self, s.Scratch); surveyErr == nil {
		if j, bareErr := s.launch(l, nil); bareErr == nil {
			j.Close()
			return fmt.Errorf("bubblewrap could not build the jail: %w", err)
		}
	}
	cause, _, _ := strings.Cut(err.Error(), ". ") // the rest is advice, and usher has its own
	return &jail.UnavailableError{Cause: cause}
}

// inMemory returns a nameless file for each content, to be read from its start.
func inMemory(contents ...string) ([]*os.File, error) {
	var files []*os.File
	for _, content := range contents {
		fd, err := unix.MemfdCreate("usher", unix.MFD_CLOEXEC)
		if err != nil {
			return files, os.NewSyscallError("memfd_create", err)
		}
		f := os.NewFile(uintptr(fd), "memory")
		files = append(files, f)
		if _, err := f.WriteAt([]byte(content), 0); err != nil {
			return files, err
		}
	}
	return files, nil
}
