// Package usher runs commands confined, under the policy that the usher program
// would give them.
//
// Open starts that program, which must be installed, and every jail is its
// child. So importing this package costs nothing at start-up, and the importing
// program is never started again as a helper.
//
// The methods of a Sandbox may be called from several goroutines at once.
package usher

import (
	"context"
	"fmt"
	"os/exec"
)

// revision is the oldest revision of usher's app-server that has all that is used here.
const revision = 2

// A Sandbox is a running jail with its proxy and log. Its commands share a
// private /tmp, a private home and loopback.
type Sandbox struct {
	server *server
	usher  func(args ...string) *exec.Cmd
	about  description
}

type description struct {
	ProtocolVersion, Revision   int
	Version, Sandbox, Workspace string
	Confined                    bool
}

// Open starts a sandbox. The context bounds only the start: the sandbox lasts
// until Close, or until this program ends.
//
// The error matches ErrNotInstalled, ErrVersion, ErrUnconfined or the context's
// error, or is a *RefusedError.
func Open(ctx context.Context, opts Options) (*Sandbox, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s := &Sandbox{usher: opts.Program}
	if s.usher == nil {
		s.usher = Binary("usher")
	}
	var err error
	if s.server, err = startServer(s.usher(append([]string{"serve"}, opts.flags()...)...), opts.Log, s.notified(opts)); err != nil {
		return nil, err
	}
	if err := s.greet(ctx, opts); err != nil {
		s.server.abort()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) greet(ctx context.Context, opts Options) error {
	switch err := s.server.call(ctx, "initialize", struct{}{}, &s.about); {
	case err != nil && ctx.Err() == nil:
		return s.server.whyNotStarted()
	case err != nil:
		return err
	case s.about.ProtocolVersion != 1 || s.about.Revision < revision:
		return fmt.Errorf("%w (it is %s)", ErrVersion, s.about.Version)
	case !s.about.Confined && !opts.Unconfined:
		return ErrUnconfined
	case opts.OnRequest != nil:
		return s.server.call(ctx, "requests/subscribe", struct{}{}, nil)
	}
	return nil
}

// Binary returns an Options.Program for the usher at a path, or of that name on PATH.
func Binary(path string) func(args ...string) *exec.Cmd {
	return func(args ...string) *exec.Cmd { return exec.Command(path, args...) }
}

// Name returns what the sandbox is called in usher ps, usher exec and usher log.
func (s *Sandbox) Name() string { return s.about.Sandbox }

// Workspace returns the directory in which commands start, and from which
// relative paths are taken.
func (s *Sandbox) Workspace() string { return s.about.Workspace }

// Close ends the sandbox and every process in it, and waits for that. It may be
// called again. It returns an error if usher failed, or had already been killed.
func (s *Sandbox) Close() error { return s.server.close() }
