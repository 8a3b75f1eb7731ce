package sandbox

import (
	"context"
	"errors"
	"path"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox/request"
)

// openQueue lets the sandbox take requests.
func (s *Sandbox) openQueue() {
	s.queue.NewID = func(r Request) (string, error) {
		if r.Seat != "" { // an earlier turn may have asked for the same
			earlier, _ := SeatRequests(s.at.Dirs, r.Seat)
			if i := slices.IndexFunc(earlier, r.Same); i >= 0 {
				return earlier[i].ID, nil
			}
		}
		return request.NewID(s.at.Dirs)
	}
	s.onClose(func() error {
		s.unanswered = s.queue.Close()
		return nil
	})
}

// file puts a request whose target has been vetted into the queue.
func (s *Sandbox) file(r Request) (*request.Ticket, error) {
	r.Sandbox, r.Workspace, r.Seat = s.name, s.at.Workspace, s.at.Options.Seat
	ticket, r, news, err := s.queue.File(r)
	if err != nil {
		return nil, err
	}
	if s.resolved.Load().Grants(policy.Kind(r.Kind), r.Target) { // since the caller looked
		s.settle(r, request.Granted)
	} else if news {
		if r.Seat != "" {
			_ = seatStore(s.at.Dirs, s.at.Env).Keep(r) // it still waits in the queue
		}
		s.announce(r)
	}
	return ticket, nil
}

// announce tells the log and whoever attends of a request.
func (s *Sandbox) announce(r Request) {
	s.events.Emit(Event{Kind: Requested, Request: r.ID, Message: "request " + r.ID + ": " + r.Summary(), Hint: "to allow it, run: usher approve " + r.ID})
	s.attendants.tell(r)
}

// settle takes a request out of the queue, if it is still there.
func (s *Sandbox) settle(r Request, verdict request.Verdict) bool {
	if !s.queue.Settle(r.ID, verdict) {
		return false
	}
	if r.Seat != "" {
		_ = seatStore(s.at.Dirs, s.at.Env).Drop(r.ID) // at worst it is answered twice
	}
	s.reportSettled(r, verdict)
	return true
}

func (s *Sandbox) reportSettled(r Request, verdict request.Verdict) {
	event := Event{Kind: Answered, Request: r.ID, Message: "request " + r.ID + " was " + string(verdict) + ": " + r.Title()}
	if path.IsAbs(r.Target) {
		event.Path = r.Target
	}
	s.events.Emit(event)
	s.attendants.settled(r.ID)
}

// settleGranted ends the requests that the policy now meets, however that came about.
func (s *Sandbox) settleGranted() {
	for _, r := range s.queue.List() {
		if s.resolved.Load().Grants(policy.Kind(r.Kind), r.Target) {
			s.settle(r, request.Granted)
		}
	}
}

// refusedHost files a request for a connection that no rule allows, and
// reports whether that was granted while the connection could wait.
func (s *Sandbox) refusedHost(ctx context.Context, host string, port int) bool {
	target, err := s.resolved.Load().Requestable(policy.Host, policy.HostPattern{Host: host, Port: port}.String())
	if err != nil || s.agent.isChatter(host) {
		return false
	} else if s.resolved.Load().Grants(policy.Host, target) {
		return true // just now
	}
	ticket, err := s.file(Request{Kind: request.Host, Target: target, Reason: "a connection was refused"})
	return err == nil && s.attendants.hold(ctx, ticket.Done()) && ticket.Verdict() == request.Granted
}

// Requests returns what waits for the person, oldest first. Files that are held
// in its workspace are among them.
func (s *Sandbox) Requests() []Request {
	kept, _ := stored(s.at.Dirs, &s.at) // usher requests reports a broken store
	return oldestFirst(append(s.queue.List(), kept...))
}

// Unanswered returns the requests that still waited when the sandbox was closed.
func (s *Sandbox) Unanswered() []Request { return s.unanswered }

// Review returns what the person must see, besides the request, before approving.
func (s *Sandbox) Review(id string) (Review, error) {
	if slices.ContainsFunc(s.queue.List(), withID(id)) {
		return Review{}, nil
	}
	if !slices.ContainsFunc(s.Requests(), withID(id)) {
		return Review{}, request.Stale(id)
	}
	_, store, err := findStored(s.at.Dirs, id)
	if err != nil {
		return Review{}, err
	}
	return store.Show(id)
}

// Answer carries out the person's answer to one of Requests. Only what the
// person chose may be passed to it. A request whose grant fails goes on waiting.
func (s *Sandbox) Answer(ctx context.Context, a RequestAnswer) (Outcome, error) {
	queued := s.queue.List()
	i := slices.IndexFunc(queued, withID(a.ID))
	switch {
	case i < 0 && slices.ContainsFunc(s.Requests(), withID(a.ID)):
		return answerStored(s.at.Dirs, a)
	case i < 0 || !a.Approve && !s.settle(queued[i], request.Denied):
		return Outcome{}, request.Stale(a.ID)
	case !a.Approve:
		return noteOn(queued[i], "Denied: "), nil
	}
	r := queued[i]
	// The rules may have changed since it was filed.
	if _, err := s.resolved.Load().Requestable(policy.Kind(r.Kind), r.Target); err != nil {
		return Outcome{}, errors.New("nothing was granted for the request to " + r.Title() + ": " + err.Error())
	}
	outcome, err := s.Change(ctx, changeFor(r, a.Save))
	if err == nil && !s.resolved.Load().Grants(policy.Kind(r.Kind), r.Target) {
		err = errors.New("the sandbox still cannot " + r.Title() + "; usher explain shows the rules")
	}
	return outcome, err
}

// refusedPath files a request for the directory of a path to which access was
// refused. Programs try to write beside their own files as a matter of course,
// so what is readable only by usher's defaults is not asked for.
func (s *Sandbox) refusedPath(kind request.Kind, at string) {
	place := paths.Find(at)
	for place.Path != "/" && (place.Info == nil || !place.Info.IsDir()) {
		place = paths.Find(path.Dir(place.Path))
	}
	r := s.resolved.Load()
	if _, by := r.Access(place.Path); s.at.Options.Bare || by != nil && by.Origin == policy.Builtin {
		return
	}
	if dir, err := r.Requestable(policy.Kind(kind), place.Path); err == nil && !r.Grants(policy.Kind(kind), dir) {
		_, _ = s.file(Request{Kind: kind, Target: dir, Reason: "a " + string(kind) + " was refused"}) // the log has the refusal
	}
}
