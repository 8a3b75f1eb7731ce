package usher

import (
	"context"
	"encoding/json"
)

// The kinds that only a request has.
const (
	Port Kind = "port" // to publish or forward a port
	Held Kind = "held" // to apply a change to a protected file; see Review
)

// A Request is something that a command asked for or was refused, and that
// waits for an answer.
type Request struct {
	ID     string
	Kind   Kind
	Target string // a path after links, or a host with its port
	Reason string // may be text from inside the sandbox
	// Summary holds all of those in one line that is safe to print.
	Summary string
}

// Requests returns those that wait, oldest first.
func (s *Sandbox) Requests(ctx context.Context) ([]Request, error) {
	var list struct{ Requests []Request }
	err := s.server.call(ctx, "requests/list", struct{}{}, &list)
	return list.Requests, err
}

// A Review is the change that a Held request would make.
type Review struct {
	Text   string // a diff, safe to print
	Digest string // names exactly that change
}

// Review returns what to show before a Held request is approved.
func (s *Sandbox) Review(ctx context.Context, id string) (review Review, err error) {
	err = s.server.call(ctx, "requests/review", answerParams{ID: id}, &review)
	return review, err
}

// An Approval says how a request is granted. The zero value grants it to this
// sandbox, until that ends.
type Approval struct {
	Save   bool   // for the workspace's later sandboxes too
	Digest string // of the Review, which a Held request needs
}

type answerParams struct {
	ID     string `json:"id"`
	Save   bool   `json:"save,omitempty"`
	Digest string `json:"digest,omitempty"`
}

// Approve grants a request. The error matches ErrStale if it no longer waits.
func (s *Sandbox) Approve(ctx context.Context, id string, how Approval) error {
	return s.server.call(ctx, "requests/approve", answerParams{id, how.Save, how.Digest}, nil)
}

// Deny refuses a request. The error matches ErrStale if it no longer waits.
func (s *Sandbox) Deny(ctx context.Context, id string) error {
	return s.server.call(ctx, "requests/deny", answerParams{ID: id}, nil)
}

// notified returns what takes the server's notifications.
func (s *Sandbox) notified(opts Options) func(method string, params json.RawMessage) {
	return func(method string, params json.RawMessage) {
		var r Request
		if method == "requests/new" && opts.OnRequest != nil && json.Unmarshal(params, &r) == nil {
			go opts.OnRequest(s, r)
		}
	}
}
