package sandbox

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

// List returns the user's running sandboxes.
func List(d dirs.Dirs) ([]Info, error) {
	all, err := control.List(d)
	running := []Info{}
	for _, a := range control.AskAll(all, control.Request{}) {
		if a.Failure != nil {
			a.Info = Info{Name: a.Name, Problem: a.Failure.Error()}
		}
		running = append(running, a.Info)
	}
	return running, err
}

// A Remote is another process's sandbox. Closing it ends the commands that
// were started through it and still run.
type Remote struct {
	Launcher
	io.Closer
	Confined bool
}

// Dial connects to the running sandbox of that name.
func Dial(d dirs.Dirs, name string) (*Remote, error) {
	all, err := control.List(d)
	if err != nil {
		return nil, err
	}
	for _, a := range all {
		if a.Name != name {
			continue
		}
		reply, files, err := a.Ask(control.Request{Attach: true})
		if errors.Is(err, control.ErrEnded) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("sandbox %s: %w", name, err)
		}
		if len(files) != 1 {
			return nil, fmt.Errorf("sandbox %s sent no connection; is this process out of descriptors?", name)
		}
		client, err := remote.Connect(files[0])
		if err != nil {
			return nil, err
		}
		return &Remote{Closer: client, Confined: reply.Info.Backend != remote.Unconfined{}.Name(), Launcher: Launcher{
			starter: client, dir: reply.Info.Workspace,
			environ: func() []string { return reply.Env },
			report:  func(*panics.Error) {}, // Wait returns it
			refusals: func(since time.Time) []Event {
				reply, _, _ := a.Ask(control.Request{Refusals: since}) // they are in the log too
				return reply.Refusals
			},
		}}, nil
	}
	return nil, fmt.Errorf("no sandbox named %q is running; usher ps lists them", name)
}
