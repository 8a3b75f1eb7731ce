package seat

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
)

const noReply = "NO_REPLY"

const lostSession = "Your earlier conversation in this pod could not be resumed. Read its messages if you need them, and say so if it matters.\n\n"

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
			return fmt.Sprintf("This is the private answer to a question of yours. Nobody waits for a reply: unless a person in the pod needs to hear of it, answer %s."+
				"\n\nYou asked the agent %s:\n%s\n\nIt answered:\n%s", noReply, p.FromAgent, p.Question, p.Response)
		}
	case commonly.EventDecisionRuled:
		if p.DecisionID != "" && len(p.Pick) > 0 {
			return fmt.Sprintf("A person has ruled on the decision that you asked for (%s, ruled by %s). Go on with your work accordingly. The choice:\n%s",
				p.DecisionID, plain(p.RuledBy), plain(p.Pick))
		}
		return text
	}
	return ""
}

// plain returns a JSON string's text, and any other value as it is.
func plain(value json.RawMessage) string {
	text := string(value)
	_ = json.Unmarshal(value, &text) // it stays as it is if it is no string
	return cmp.Or(text, "someone")
}

// prompt puts the request last, after what the agent needs to know.
func (t *turn) prompt() string {
	parts := []string{fmt.Sprintf("You are @%s in the pod %s. Your final answer is delivered for you, unless you have already sent one with a tool. To say nothing, answer %s.",
		t.seat.AgentName, t.podID, noReply)}
	if e := t.seat.Environment; e.HasRepository() {
		parts = append(append(parts, aboutClone(t.seat.Key, e.Repository)), t.aboutUndo()...)
	}
	parts = append(parts, t.aboutAttachments()...)
	if t.memory != "" {
		parts = append(parts, "Your long-term memory:\n"+t.memory)
	}
	if t.peer != "" {
		parts = append(parts, fmt.Sprintf("@%s is answering this message too. Add only what it would not.", t.peer))
	}
	return strings.Join(append(parts, request(t.event)), "\n\n")
}

// addressed reports whether someone waits for this agent in particular.
func addressed(e commonly.Event) bool {
	return e.Type != commonly.EventMessagePosted || e.Payload.Addressed || e.Payload.RepliesToYourMessage
}

// silent reports whether the agent chose to say nothing.
func silent(e commonly.Event, reply string) bool {
	reply = strings.TrimSpace(reply)
	unprompted := !addressed(e) || e.Type == commonly.EventHeartbeat || e.Type == commonly.EventAskResponse
	return reply == "" || reply == noReply ||
		unprompted && strings.HasSuffix(reply, "\n"+noReply) ||
		e.Type == commonly.EventHeartbeat && slices.Contains([]string{"HEARTBEAT_OK", "HEARTBEAT_NOOP"}, reply)
}
