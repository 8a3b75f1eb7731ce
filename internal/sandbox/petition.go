package sandbox

import (
	"context"
	"encoding/json"
	"io"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/printable"
)

// takePetition serves usher add-dir and its kin when they run inside.
func (s *Sandbox) takePetition(query url.Values) (reply func(context.Context, io.Writer), err error) {
	p, err := request.ReadPetition(query)
	return func(ctx context.Context, w io.Writer) {
		lines := json.NewEncoder(w)
		s.petition(ctx, p, func(step request.Progress) { _ = lines.Encode(step) }) // ctx ends if the command has gone
	}, err
}

// A plea is one target of a petition.
type plea struct {
	typed, target string
	ticket        *request.Ticket
	err           error
}

func (s *Sandbox) petition(ctx context.Context, p request.Petition, report func(request.Progress)) {
	var wait time.Duration
	attended := s.attendants.present()
	if p.Wait != nil {
		wait = *p.Wait
	} else if attended {
		wait = request.DefaultWait
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	pleas := make([]plea, len(p.Targets))
	for i, typed := range p.Targets {
		pleas[i] = s.plead(p, typed)
		if ticket := pleas[i].ticket; ticket != nil && wait > 0 {
			report(request.Progress{Target: typed, ID: ticket.ID, State: request.Waiting, Message: "request " + ticket.ID + " is waiting for the user"})
		}
	}
	for _, one := range pleas {
		step := request.Progress{Target: one.typed, State: request.InForce}
		if one.ticket != nil {
			step.ID, step.State = one.ticket.ID, await(ctx, one.ticket)
		}
		shown := printable.Quote(one.typed)
		switch {
		case one.err != nil:
			step.State, step.Message = request.Invalid, shown+": "+one.err.Error()
		case step.State == request.InForce:
			step.Target, step.NextCommand = one.target, policy.Kind(p.Kind).IsPath() && !s.jail.Live()
			step.Message = "In force now: the sandbox can " + Request{Kind: p.Kind, Target: one.target}.Title() + "."
		case step.State != request.Unanswered:
			step.Message = "the user denied the request for " + shown + "; go on without it, and do not work around the refusal"
		case attended || wait > 0:
			step.Message = "request " + step.ID + " for " + shown + " has no answer yet; run this again to wait longer, or ask the user to run: usher approve " + step.ID
		default:
			step.Message = "request " + step.ID + " for " + shown + " was filed, and nobody is attached to answer it; the user can run: usher approve " + step.ID
		}
		report(step)
	}
}

// plead files a request for one target, unless that is in force already.
func (s *Sandbox) plead(p request.Petition, typed string) plea {
	one, r := plea{typed: typed}, s.resolved.Load()
	// Where the private home is not at the real one's path, ~ has become the former.
	if home := s.jail.Locate(s.at.Home); home != s.at.Home && policy.Within(typed, home) {
		typed = filepath.Join(s.at.Home, strings.TrimPrefix(typed, home))
	}
	one.target, one.err = r.Requestable(policy.Kind(p.Kind), typed)
	if one.err == nil && !r.Grants(policy.Kind(p.Kind), one.target) {
		one.ticket, one.err = s.file(Request{Kind: p.Kind, Target: one.target, Reason: p.Reason, Asked: true})
	}
	return one
}

func await(ctx context.Context, ticket *request.Ticket) request.State {
	select {
	case <-ticket.Done():
	case <-ctx.Done():
	}
	select {
	case <-ticket.Done():
		if verdict := ticket.Verdict(); verdict != request.Abandoned {
			return request.State(verdict)
		}
	default:
	}
	return request.Unanswered
}
