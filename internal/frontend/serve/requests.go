package serve

import (
	"context"
	"errors"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
)

// A shownRequest is a request with the text that a client is to show for it.
type shownRequest struct {
	sandbox.Request
	Title   string `json:"title"`
	Summary string `json:"summary"`
}

func show(r sandbox.Request) shownRequest { return shownRequest{r, r.Title(), r.Summary()} }

type requestList struct {
	Requests []shownRequest `json:"requests"`
}

func (s *server) listRequests() requestList {
	list := requestList{[]shownRequest{}}
	for _, r := range s.sb.Requests() {
		list.Requests = append(list.Requests, show(r))
	}
	return list
}

type subscribeParams struct {
	Enabled *bool `json:"enabled"`
}

type requestID struct {
	ID string `json:"id"`
}

// subscribe says whether a person is at the client. Until one is, nothing waits for answers.
func (s *server) subscribe(p subscribeParams) (any, error) {
	s.unsubscribe()
	if p.Enabled == nil || *p.Enabled {
		s.leave = s.sb.Attend(func(settled context.Context, r sandbox.Request) {
			s.conn.Queued.Notify("requests/new", show(r))
			<-settled.Done()
			s.conn.Queued.Notify("requests/closed", requestID{r.ID})
		})
	}
	return struct{}{}, nil
}

func (s *server) unsubscribe() {
	if s.leave != nil {
		s.leave()
		s.leave = nil
	}
}

type answerParams struct {
	requestID
	Save   bool   `json:"save"`
	Digest string `json:"digest"`
}

func (s *server) answerRequest(ctx context.Context, p answerParams, approve bool) (any, error) {
	if p.ID == "" {
		return nil, invalid("id is required")
	}
	outcome, err := s.sb.Answer(ctx, sandbox.RequestAnswer{ID: p.ID, Approve: approve, Save: p.Save, Digest: p.Digest})
	if errors.Is(err, request.ErrStale) {
		return nil, markStale(err)
	}
	return changed(s.sb, outcome, err)
}

func (s *server) review(p requestID) (any, error) {
	review, err := s.sb.Review(p.ID)
	review.Text = review.Printable()
	return review, markStale(err)
}

// codeStale says that a request no longer waits.
const codeStale = -32004

func markStale(err error) error {
	if errors.Is(err, request.ErrStale) {
		return rpc.Errorf(codeStale, "%v", err)
	}
	return err
}
