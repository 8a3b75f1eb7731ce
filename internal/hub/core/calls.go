package core

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/sys/printable"
)

// A Loan is a grant that an agent may use now, with the server behind it.
type Loan struct {
	store.Grant
	Server store.Connection
}

// Loan checks the calling agent's grant afresh.
func (h *Hub) Loan(ctx context.Context, c Caller, grantID string) (Loan, error) {
	return read(ctx, h, func(tx *store.Tx) (Loan, error) { return loan(tx, c, grantID) })
}

func loan(tx *store.Tx, c Caller, grantID string) (Loan, error) {
	g, ok := found(tx.Grant(grantID))
	_, outside := memberPod(tx, c, g.PodID)
	switch {
	case !ok:
		return Loan{}, notFound("Grant").as("grant_not_found")
	case outside != nil || !slices.Contains(g.Audience, c.User.ID):
		return Loan{}, forbidden("not_in_audience", "This grant was not given to this agent")
	case g.Revoked != 0:
		return Loan{}, forbidden("grant_revoked", "This grant has been revoked")
	case g.Expires <= tx.Now:
		return Loan{}, forbidden("grant_expired", "This grant has expired")
	}
	server, _ := found(tx.Connection(g.ConnectionID))
	return Loan{g, server}, nil
}

// QueueCall runs one of an agent's requests to the broker, a few at a time, as
// each may hold a large reply.
func (h *Hub) QueueCall(ctx context.Context, c Caller, serve func() error) error {
	return h.queues.calls.Do(ctx, c.User.ID, serve)
}

// BeginCall admits a call of one tool, or refuses it. Either way the call is on
// record before anything reaches the server.
func (h *Hub) BeginCall(ctx context.Context, c Caller, grantID, tool string, args []byte) (l Loan, call store.Call, err error) {
	const callsPerMinute = 120
	if _, err := h.attempts.take("broker "+c.User.ID, callsPerMinute); err != nil {
		return l, call, err
	}
	var refusal error
	err = h.changeAs(ctx, c, grantID, func(tx *store.Tx) error {
		call = store.Call{ID: store.NewID(), GrantID: grantID, AgentID: c.User.ID, Tool: printable.Line(tool), Outcome: "started", ArgsDigest: digest(string(args)), Created: tx.Now}
		if l, refusal = loan(tx, c, grantID); refusal == nil {
			refusal = admit(tx, l.Grant, tool)
		}
		if refusal != nil {
			call.Outcome, call.Reason = store.CallRefused, AsRefusal(refusal).Code
		}
		if tx.Grant(grantID) != nil {
			tx.PutCall(call)
		}
		return nil
	})
	return l, call, cmp.Or(err, refusal)
}

func admit(tx *store.Tx, g store.Grant, tool string) error {
	if !slices.Contains(g.Tools, tool) {
		return forbidden("tool_not_allowed", "This grant does not include that tool")
	}
	if b := g.Budget; b != nil && tx.CountCalls(g.ID, tx.Now.Add(-time.Duration(b.WindowMs)*time.Millisecond)) >= b.Calls {
		return forbidden("budget_exhausted", "This grant's budget of %d calls is spent for now", b.Calls)
	}
	return nil
}

// EndCall records a call's outcome.
func (h *Hub) EndCall(ctx context.Context, call store.Call) error {
	return h.store.Write(ctx, call.GrantID, func(tx *store.Tx) error {
		if tx.Grant(call.GrantID) != nil {
			tx.PutCall(call)
		}
		return nil
	})
}
