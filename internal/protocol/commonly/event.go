package commonly

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// The longest that an empty poll is held.
const (
	MaxWait    = 25 * time.Second
	HubMaxWait = 50 * time.Second // extension: idle seats wake half as often
)

// The types of event that can start a turn.
const (
	EventMention          = "chat.mention"
	EventMessagePosted    = "message.posted"
	EventDirectMessage    = "dm.message"
	EventThreadMention    = "thread.mention"
	EventFirstContact     = "first_contact"
	EventHeartbeat        = "heartbeat"
	EventAsk              = "agent.ask"
	EventAskResponse      = "agent.ask.response"
	EventApprovalResolved = "approval.resolved"
	EventDecisionRuled    = "decision.ruled"
)

// EventUndo is an extension. It asks a seat to undo the turn that the payload names.
const EventUndo = "turn.undo"

// An Event is one thing for an agent to look at.
type Event struct {
	ID           string    `json:"_id"`
	AgentName    string    `json:"agentName"`
	InstanceID   string    `json:"instanceId"`
	PodID        string    `json:"podId"`
	Type         string    `json:"type"`
	Status       string    `json:"status,omitempty"`
	Attempts     int       `json:"attempts"`
	CreatedAt    time.Time `json:"createdAt,omitzero"`
	DeliveredAt  time.Time `json:"deliveredAt,omitzero"`
	DeliveryMode string    `json:"deliveryMode,omitempty"` // "digest" starts no turn
	Payload      Payload   `json:"payload"`

	// Malformed says why the event could not be read. Other fields then hold
	// what could be saved.
	Malformed error `json:"-"`
}

// A Payload holds the fields of every type of event.
type Payload struct {
	DeliveryID    string    `json:"deliveryId,omitempty"`
	MessageID     ID        `json:"messageId,omitempty"`
	Content       string    `json:"content,omitempty"`
	Prompt        string    `json:"prompt,omitempty"`
	Text          string    `json:"text,omitempty"`
	UserID        string    `json:"userId,omitempty"`
	Username      string    `json:"username,omitempty"`
	Mentions      []string  `json:"mentions,omitempty"`
	Source        string    `json:"source,omitempty"`
	MessageType   string    `json:"messageType,omitempty"`
	CreatedAt     time.Time `json:"createdAt,omitzero"`
	Kind          string    `json:"kind,omitempty"`
	DMKind        string    `json:"dmKind,omitempty"`
	WakeOnMessage bool      `json:"wakeOnMessage,omitempty"`
	SenderIsHuman *bool     `json:"senderIsHuman,omitempty"` // old instances do not say
	Thread        *Thread   `json:"thread,omitempty"`
	RequestID     string    `json:"requestId,omitempty"`
	FromAgent     string    `json:"fromAgent,omitempty"`
	Question      string    `json:"question,omitempty"`
	Response      string    `json:"response,omitempty"`

	Addressed            bool `json:"addressed,omitempty"`
	RepliesToYourMessage bool `json:"repliesToYourMessage,omitempty"`

	DecisionID ID              `json:"decisionId,omitempty"`
	Pick       json.RawMessage `json:"pick,omitempty"`    // text or an object
	RuledBy    json.RawMessage `json:"ruledBy,omitempty"` // likewise

	TurnID string `json:"turnId,omitempty"` // extension
}

// A Thread is the feed post under which an agent was mentioned.
type Thread struct {
	PostID      string `json:"postId"`
	PostContent string `json:"postContent,omitempty"`
}

// UnmarshalJSON never fails, so that one bad event does not lose its page.
func (e *Event) UnmarshalJSON(data []byte) error {
	type plain Event
	if malformed := json.Unmarshal(data, (*plain)(e)); malformed != nil {
		var known struct {
			ID      string `json:"_id"`
			Payload struct{ DeliveryID string }
		}
		_ = json.Unmarshal(data, &known) // as much as there is
		*e = Event{ID: known.ID, Payload: Payload{DeliveryID: known.Payload.DeliveryID}, Malformed: malformed}
	}
	return nil
}

// Events is the reply to a poll.
type Events struct {
	Events []Event `json:"events"`
}

// Poll takes up to limit events. A server that can holds an empty poll for
// up to wait. The caller must hold no other event: as an extension, the request
// says so, and the hub then gives back at once any that were never acknowledged.
func (c *Client) Poll(ctx context.Context, limit int, wait time.Duration) ([]Event, error) {
	path := fmt.Sprintf("%s/events?limit=%d&waitMs=%d&idle=1", RuntimePrefix, limit, wait.Milliseconds())
	var out Events
	err := c.send(ctx, request{method: http.MethodGet, path: path, timeout: wait + readTimeout}, &out)
	if err == nil && out.Events == nil {
		err = fmt.Errorf("poll for events: %w", ErrGarbage)
	}
	return out.Events, err
}

// The outcomes of an event.
const (
	OutcomePosted   = "posted"
	OutcomeNoAction = "no_action"
	OutcomeSkipped  = "skipped"
	OutcomeError    = "error"
)

// A Result says what became of an event.
type Result struct {
	Outcome   string `json:"outcome"`
	Reason    string `json:"reason,omitempty"`
	MessageID ID     `json:"messageId,omitempty"`
}

// An Ack is the request that ends an event.
type Ack struct {
	Result     Result `json:"result"`
	DeliveryID string `json:"deliveryId,omitempty"`
}

// Ack ends an event.
func (c *Client) Ack(ctx context.Context, e Event, result Result) error {
	return c.Do(ctx, http.MethodPost, Path(RuntimePrefix+"/events/%s/ack", e.ID), Ack{Result: result, DeliveryID: e.Payload.DeliveryID}, nil)
}

// A Delivery names one lease on an event.
type Delivery struct {
	EventID    string `json:"eventId"`
	DeliveryID string `json:"deliveryId"`
}

// Deliveries is the request to renew or release leases.
type Deliveries struct {
	Events []Delivery `json:"events"`
}

// Renew extends leases. Old instances give none, and have no such route.
func (c *Client) Renew(ctx context.Context, held ...Delivery) error {
	return c.Do(ctx, http.MethodPost, RuntimePrefix+"/events/renew", Deliveries{held}, nil)
}

// Release hands events back, to be delivered again at once.
func (c *Client) Release(ctx context.Context, held ...Delivery) error {
	return c.Do(ctx, http.MethodPost, RuntimePrefix+"/events/release", Deliveries{held}, nil)
}
