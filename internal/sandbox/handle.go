package sandbox

import (
	"context"
	"errors"
	"os"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/control"
	"github.com/usher/usher/internal/sandbox/request"
)

// handle answers another usher process.
func (s *Sandbox) handle(req control.Request) func() (control.Reply, []*os.File, error) {
	var finishEdit func() control.Reach
	if req.Edit != nil {
		finishEdit = s.beginEdit(*req.Edit)
	}
	return func() (reply control.Reply, _ []*os.File, err error) {
		opts := s.at.Options
		reply.Info = Info{
			Name: s.name, PID: os.Getpid(), FrontEnd: opts.FrontEnd, Seat: opts.Seat, Backend: s.backend.Name(),
			Workspace: s.Workspace(), Command: opts.Command, Started: s.started,
		}
		switch {
		case req.Edit != nil:
			reply.Reach = finishEdit()
		case req.Attach:
			f, err := s.jail.Attach()
			if err != nil {
				return reply, nil, err
			}
			reply.Env = s.environ()
			return reply, []*os.File{f}, nil
		case len(req.Pause) > 0:
			files, err := s.pause(req.Pause)
			return reply, files, err
		case req.Inspect != nil:
			err = s.inspect(*req.Inspect, &reply)
		case req.Requests:
			reply.Requests = s.queue.List()
		case req.Answer != nil:
			var outcome Outcome
			outcome, err = s.Answer(context.Background(), *req.Answer)
			reply.Outcome, reply.Stale = control.Outcome(outcome), errors.Is(err, request.ErrStale)
		case req.Refresh && s.Confined():
			err = s.watcher.Refresh()
		case req.Settled != nil:
			if req.Settled.Request.Kind == request.Held && s.Confined() {
				err = s.watcher.Refresh()
			}
			s.reportSettled(req.Settled.Request, req.Settled.Verdict)
		case !req.Refusals.IsZero():
			reply.Refusals = s.events.Refusals(req.Refusals)
		default:
			reply.Info.Digest = s.Policy().Digest()
		}
		return reply, nil, err
	}
}

// inspect first catches up with the settings and the files, so that the answer
// does not depend on when the watcher last looked.
func (s *Sandbox) inspect(q Question, reply *control.Reply) (err error) {
	var awaiting []policy.Rule
	if s.Confined() {
		awaiting = s.watcher.CatchUp()
	}
	if q.Access != "" {
		reply.Decision, err = s.Why(q)
		return err
	}
	reply.Report = s.Report()
	reply.Report.Rules = append(reply.Report.Rules, awaiting...)
	reply.Report.Notes = append(reply.Report.Notes, trackedNotes(s.resolved.Load())...)
	return nil
}
