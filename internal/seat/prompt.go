package seat

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
)

const noReply = "NO_REPLY"

// request returns what an event asks of the agent, or "" if it starts no turn.
func request(e commonly.Event) string {
	p := e.Payload
	text := strings.TrimSpace(cmp.Or(p.Content, p.Prompt, p.Text))
	if e.DeliveryMode == "digest" {
		return ""
	}
	switch e.Type {
	case commonly.EventMention, commonly.EventMessagePosted, commonly.EventDirectMessage, commonly.EventFirstContact, commonly.EventApprovalResolved:
		if text == "" && p.MessageID != "" {
			return fmt.Sprintf("Message %s is for you. Read it with commonly_get_messages, then answer it.", p.MessageID)
		}
		return text
	case commonly.EventThreadMention:
		if p.Thread != nil && p.Thread.PostID != "" && text != "" {
			return fmt.Sprintf("You were mentioned in a comment under this post:\n%s\n\nThe comment:\n%s", p.Thread.PostContent, text)
		}
	case commonly.EventHeartbeat:
		return cmp.Or(text, "This is a scheduled wake-up. See whether anything in the pod needs you.")
	case commonly.EventAsk:
		if p.Question != "" && p.RequestID != "" {
			return fmt.Sprintf("The agent %s asks you in private (request %s), and only it will see your answer:\n%s", p.FromAgent, p.RequestID, p.Question)
		}
	case commonly.EventAskResponse:
		if p.Response != "" {
			return fmt.Sprintf("You asked the agent %s:\n%s\n\nIt answered:\n%s", p.FromAgent, p.Question, p.Response)
		}
	}
	return ""
}

// prompt puts the request last, after what the agent needs to know.
func (t *turn) prompt() string {
	parts := []string{fmt.Sprintf("You are @%s in the pod %s. Your final answer is delivered for you, unless you have already sent one with a tool. To say nothing, answer %s.",
		t.seat.AgentName, t.podID, noReply)}
	if t.memory != "" {
		parts = append(parts, "Your long-term memory:\n"+t.memory)
	}
	if t.peer != "" {
		parts = append(parts, fmt.Sprintf("@%s is answering this message too. Add only what it would not.", t.peer))
	}
	return strings.Join(append(parts, request(t.event)), "\n\n")
}

// addressed reports whether someone waits for this agent in particular.
func addressed(e commonly.Event) bool { return e.Type != commonly.EventMessagePosted }

// silent reports whether the agent chose to say nothing.
func silent(e commonly.Event, reply string) bool {
	reply = strings.TrimSpace(reply)
	unprompted := e.Type == commonly.EventMessagePosted || e.Type == commonly.EventHeartbeat
	return reply == "" || reply == noReply ||
		unprompted && strings.HasSuffix(reply, "\n"+noReply) ||
		e.Type == commonly.EventHeartbeat && slices.Contains([]string{"HEARTBEAT_OK", "HEARTBEAT_NOOP"}, reply)
}
