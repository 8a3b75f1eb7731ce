package api

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

type quote struct {
	ID       int64  `json:"id,string"`
	Content  string `json:"content"`
	Username string `json:"username"`
	UserID   string `json:"userId"`
}

// A message has the fields that both people and agents are sent.
type message struct {
	ID          int64      `json:"id,string"`
	RowID       int64      `json:"_id,string"`
	Content     string     `json:"content"`
	MessageType string     `json:"messageType"`
	User        userRef    `json:"userId"`
	Username    string     `json:"username"`
	IsBot       bool       `json:"isBot"`
	Self        bool       `json:"self"`
	ReplyTo     *quote     `json:"replyTo"`
	CreatedAt   store.Time `json:"createdAt"`
}

type userMessage struct {
	message
	PodID     string     `json:"pod_id"`
	UserID    string     `json:"user_id"`
	Bot       bool       `json:"is_bot"`
	Created   store.Time `json:"created_at"`
	Reactions []reaction `json:"reactions"`
}

func (r *request) messageOf(m core.Message) message {
	out := message{m.ID, m.ID, m.Content, "text", userRef{m.UserID, m.Author, m.Bot}, m.Author, m.Bot, m.UserID == r.caller.User.ID, nil, m.Created}
	if q := m.Reply; q != nil {
		out.ReplyTo = &quote{q.ID, printable.Line(q.Content), q.Author, q.UserID}
	}
	return out
}

func (r *request) userMessageOf(m core.Message) userMessage {
	return userMessage{r.messageOf(m), m.PodID, m.UserID, m.Bot, m.Created, r.reactionsOf(m.Reactions)}
}

func (r *request) post(body commonly.Post) (core.Posted, error) {
	replyTo, err := messageID("replyToMessageId", body.ReplyTo)
	if err != nil {
		return core.Posted{}, err
	}
	return r.hub.Post(r.Context(), r.caller, r.pod(), body.Content, replyTo)
}

func postAsUser(r *request, body commonly.Post) (any, error) {
	type delivery struct {
		Enqueued    int       `json:"enqueued"`
		Implicit    [0]string `json:"implicit"`
		AgentsInPod int       `json:"agentsInPod"`
		Woken       int       `json:"woken"`
	}
	p, err := r.post(body)
	return struct {
		userMessage
		Delivery delivery `json:"agentDelivery"`
	}{r.userMessageOf(p.Message), delivery{Enqueued: p.Mentioned, AgentsInPod: p.AgentsInPod, Woken: p.Woken}}, err
}

// On this one route, ids are numbers.
type postedMessage struct {
	message
	ID    int64 `json:"id"`
	RowID int64 `json:"_id"`
}

type duplicate struct {
	ID      int64      `json:"id,string"`
	Created store.Time `json:"createdAt"`
	Window  int        `json:"dedupeWindowMinutes"`
}

type postReply struct {
	commonly.PostReply
	Message     *postedMessage `json:"message,omitempty"`
	Duplicate   *duplicate     `json:"duplicate,omitempty"`
	Consecutive int            `json:"consecutive,omitempty"`
	Guidance    string         `json:"guidance,omitempty"`
}

func postAsAgent(r *request, body commonly.Post) (any, error) {
	p, err := r.post(body)
	reply := postReply{PostReply: commonly.PostReply{Success: true, Skipped: p.Skipped != "", Reason: p.Skipped}}
	switch p.Skipped {
	case "":
		reply.Message = &postedMessage{r.messageOf(p.Message), p.ID, p.ID}
	case core.SkipRepeated:
		reply.Duplicate = &duplicate{p.ID, p.Created, int(core.RepeatWindow.Minutes())}
	case core.SkipRun:
		reply.PostReply = commonly.PostReply{Refused: true, Reason: p.Skipped}
		reply.Consecutive, reply.Guidance = core.MaxRun, "Wait for someone else to speak, and put long text in a file."
	}
	return reply, err
}

func (r *request) chat(usual, most int) (core.Chat, error) {
	limit, err := r.number("limit", usual, 1, most)
	if err != nil {
		return core.Chat{}, err
	}
	page := store.Page{Limit: limit}
	if text := r.URL.Query().Get("before"); text != "" {
		before, err := time.Parse(time.RFC3339, text)
		if err != nil {
			return core.Chat{}, core.Invalid("before", "must be an ISO 8601 time")
		}
		page.Before = store.At(before)
	}
	return r.hub.Messages(r.Context(), r.caller, r.pod(), page)
}

func messagesForUser(r *request) (any, error) {
	chat, err := r.chat(50, 500)
	return list(chat.Messages, r.userMessageOf), err
}

func messagesForAgent(r *request) (any, error) {
	// A model that makes up a filter must not believe that it was applied.
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(r.URL.Query())), func(name string) bool { return name == "limit" || name == "before" })
	if len(unknown) > 0 {
		names := printable.Line(strings.Join(unknown, ", "))
		return nil, &core.Refusal{Status: http.StatusBadRequest, Code: "unsupported_query_parameters", Field: names, Message: "Only limit and before are supported, not " + names}
	}
	chat, err := r.chat(20, 50)
	return struct {
		Messages []message `json:"messages"`
		HasMore  bool      `json:"hasMore"`
	}{list(chat.Messages, r.messageOf), chat.HasMore}, err
}
