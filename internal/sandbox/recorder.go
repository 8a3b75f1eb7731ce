package sandbox

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/wire"
)

// maxHold bounds how long a reply or a grant waits for its checkpoint.
const maxHold = 2 * time.Minute

// A recorder takes a sandbox's checkpoints.
type recorder struct {
	*checkpoint.Run
	taking sync.Mutex

	mu      sync.Mutex
	queued  chan struct{} // of the checkpoint that has yet to begin, if any
	problem Event         // the latest, until a checkpoint succeeds
}

// prepareCheckpoints comes before the proxy, which holds replies for them.
func (s *Sandbox) prepareCheckpoints(d *resolve.Declaration) {
	if !d.WantsCheckpoints() {
		return
	}
	run := checkpoint.Open(d.Dirs, d.Workspace).NewRun()
	run.Limits, run.Progress, run.Command = checkpoint.Limits(d.Checkpoints), d.Options.Progress, d.Options.FrontEnd
	if d.Agent != nil {
		run.Command = d.Agent.Adapter.Name
	} else if len(d.Options.Command) > 0 {
		run.Command = filepath.Base(d.Options.Command[0])
	}
	s.recorder = &recorder{Run: run}
}

// startCheckpoints takes the first, and leaves the last to Close.
func (s *Sandbox) startCheckpoints(ctx context.Context) error {
	if s.recorder == nil {
		return nil
	}
	s.record(ctx, s.Policy(), s.recorder.Take)
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), maxHold)
		defer cancel()
		s.record(ctx, s.Policy(), s.recorder.End)
		checkpoint.Sweep(s.at.Dirs, s.recorder.Limits)
		return nil
	})
	return ctx.Err()
}

// record reports a failure once, and the agent goes on without the checkpoint.
func (s *Sandbox) record(ctx context.Context, p *policy.Policy, take func(context.Context, *policy.Policy) error) {
	if _, begun := s.recorder.Recorded(); !begun && !checkpoint.Wanted(p) {
		return
	}
	var problem Event
	if err := s.events.Catch(func() error { return take(ctx, p) }); err != nil {
		problem.Kind = Alert
		problem.Message, problem.Hint = checkpoint.Explain(err)
	}
	s.recorder.mu.Lock()
	news := problem.Kind != "" && problem.Message != s.recorder.problem.Message
	s.recorder.problem = problem
	s.recorder.mu.Unlock()
	if news {
		s.events.Emit(problem)
	}
}

// checkpointProblem returns the alert that a listener missed while the sandbox opened.
func (s *Sandbox) checkpointProblem() (Event, bool) {
	if s.recorder == nil {
		return Event{}, false
	}
	s.recorder.mu.Lock()
	defer s.recorder.mu.Unlock()
	return s.recorder.problem, s.recorder.problem.Kind != ""
}

func (s *Sandbox) step(p *policy.Policy) {
	ctx, cancel := context.WithTimeoutCause(context.Background(), maxHold, errors.New("it took longer than "+maxHold.String()))
	defer cancel()
	s.record(ctx, p, s.recorder.Take)
}

// Checkpoint records the files as they are from now on, if the sandbox takes
// checkpoints, and returns a channel that is closed when that is done. Calls
// that come while one is being taken share the next.
func (s *Sandbox) Checkpoint() <-chan struct{} {
	done, r := make(chan struct{}), s.recorder
	if r == nil {
		close(done)
		return done
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queued != nil {
		return r.queued
	}
	r.queued = done
	go func() {
		defer close(done)
		r.taking.Lock()
		defer r.taking.Unlock()
		r.mu.Lock()
		r.queued = nil
		r.mu.Unlock()
		s.step(s.Policy())
	}()
	return done
}

// recordGranted records directories before the sandbox can first write in them.
func (s *Sandbox) recordGranted(old, next *resolve.Resolution) {
	if s.recorder != nil && checkpoint.Widens(old.Policy, next.Policy) {
		s.step(next.Policy)
	}
}

func (s *Sandbox) holdReplies() *egress.Hold {
	profile := s.resolved.Load().Agent
	if profile == nil {
		return nil
	}
	return &egress.Hold{Begin: s.Checkpoint, Applies: func(r *http.Request) bool {
		if !profile.IsModelRequest(r) {
			return false
		}
		s.askedModel.Store(true)
		return s.recorder != nil
	}}
}

// Recorded says which checkpoints the sandbox began and ended with, if it took any.
func (s *Sandbox) Recorded() (checkpoint.Recorded, bool) {
	if s.recorder == nil {
		return checkpoint.Recorded{}, false
	}
	return s.recorder.Recorded()
}

// pause stops the sandbox's processes if they can write in one of these
// directories, until the returned socket is written to or closed. Its end says that they go on.
func (s *Sandbox) pause(dirs []string) ([]*os.File, error) {
	writes := false
	for r := range s.Policy().Each(policy.Write) {
		for _, at := range r.Paths() {
			writes = writes || slices.ContainsFunc(dirs, func(dir string) bool { return policy.Within(at, dir) || policy.Within(dir, at) })
		}
	}
	if !writes || !s.Confined() { // the undo itself may be running in an unconfined one
		return nil, nil
	}
	released, held, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	resume, err := s.jail.Pause()
	go func() {
		defer released.Close()
		defer resume()
		_, _ = released.Read(make([]byte, 1))
		_ = s.events.Catch(func() error {
			s.watcher.CatchUp() // a protected file that was replaced has lost its cover
			return nil
		})
	}()
	if err != nil {
		return nil, cmp.Or(held.Close(), err)
	}
	return []*os.File{held}, nil
}
