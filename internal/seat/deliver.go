package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

// deliveryTries lets a finished answer sit out some minutes of downtime.
const deliveryTries = 15

var errUndelivered = errors.New("the reply was not delivered")

func (t *turn) deliver(ctx context.Context, text string) (commonly.Result, error) {
	text = strings.TrimSpace(text)
	switch p := t.event.Payload; t.event.Type {
	case commonly.EventAsk:
		return t.send(ctx, func(ctx context.Context) (commonly.PostReply, error) {
			return commonly.PostReply{Success: true}, t.client.Respond(ctx, p.RequestID, text)
		})
	case commonly.EventThreadMention:
		return t.send(ctx, func(ctx context.Context) (commonly.PostReply, error) {
			return t.client.Comment(ctx, p.Thread.PostID, text)
		})
	}
	return t.post(ctx, t.withFootnote(ctx, t.messages(ctx, text)))
}

// post sends messages to the pod, and says what became of the first.
func (t *turn) post(ctx context.Context, parts []string) (commonly.Result, error) {
	var first commonly.Result
	for i, part := range parts {
		post := commonly.Post{Content: part, ContinueAnyway: true}
		if t.client.IsHub() { // so that it can tell a retry from an equal answer to another message
			post.ReplyTo = t.event.Payload.MessageID
		}
		result, err := t.send(ctx, func(ctx context.Context) (commonly.PostReply, error) { return t.client.Post(ctx, t.podID, post) })
		if err != nil {
			return result, err
		}
		if i == 0 || first.Outcome != commonly.OutcomePosted {
			first = result
		} else if result.Outcome != commonly.OutcomePosted {
			first.Reason = fmt.Sprintf("part %d of %d was not posted: %s", i+1, len(parts), result.Reason)
		}
	}
	return first, nil
}

// send delivers one message, and says what the server did with it.
func (t *turn) send(ctx context.Context, post func(context.Context) (commonly.PostReply, error)) (commonly.Result, error) {
	last, cancel := withGrace(ctx)
	defer cancel()
	var reply commonly.PostReply
	tries := 0
	err := t.retry(ctx, deliveryTries, func() (err error) {
		tries++
		if tries > 1 {
			t.log.Warn("sending the reply again")
		}
		if reply, err = post(last); err != nil {
			t.report(commonly.PhaseRetrying, err)
		}
		return err
	})
	switch {
	case err != nil:
		return commonly.Result{}, fmt.Errorf("%w: %w", errUndelivered, err)
	case reply.Posted() && reply.Message != nil:
		return commonly.Result{Outcome: commonly.OutcomePosted, MessageID: reply.Message.ID}, nil
	case reply.Posted(), tries > 1 && reply.Reason == "duplicate_recent": // an earlier try arrived
		return commonly.Result{Outcome: commonly.OutcomePosted}, nil
	}
	reason := cmp.Or(printable.Line(reply.Reason), "not-posted")
	t.warn(fmt.Errorf("the server did not post the reply: %s", reason))
	return noAction(reason), nil
}

// messages returns what to post for a reply. A long one becomes a file.
func (t *turn) messages(ctx context.Context, text string) []string {
	if t.client.IsHub() && len(text) <= commonly.HubMaxMessage {
		return []string{text}
	}
	parts := split(text, partLength)
	if fitsChat(parts) {
		return parts
	}
	file, err := t.client.Upload(ctx, t.podID, "reply.md", "text/markdown", []byte(text+"\n"))
	if err == nil {
		return []string{opening(parts) + "\n\n" + file.Marker()}
	}
	t.warn(fmt.Errorf("a long reply went into the chat, as its upload failed: %w", err))
	for limit := 2 * partLength; len(parts) > mostParts; limit *= 2 {
		parts = split(text, limit)
	}
	return parts
}
