package core

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usher/usher/internal/hub/markdown"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

const (
	// MaxMessage is the most bytes in a message.
	MaxMessage = commonly.HubMaxMessage
	// RepeatWindow is how long an agent's message keeps it from saying the same again.
	RepeatWindow = 30 * time.Minute
	// MaxRun is how many messages in a row an agent may post for one event.
	MaxRun = 3
)

// A Message is a message with what it answers and the reactions to it.
type Message struct {
	store.Message
	Reply     *store.Message
	Reactions []store.Reaction
}

// The reasons for which an agent's message is not posted.
const (
	SkipSilent   = "silent_or_empty"
	SkipRepeated = "duplicate_recent"
	SkipRun      = "consecutive_run_cap"
)

// Posted says what became of a message.
type Posted struct {
	Message        // for SkipRepeated, the earlier one
	Skipped string // why it was not posted
	Delivery
}

func prose(field, text string, limit int) error {
	if len(text) > limit {
		return Invalid(field, "is longer than the limit of %d KiB", limit>>10)
	}
	if strings.ContainsRune(text, 0) || !utf8.ValidString(text) {
		return Invalid(field, "must be UTF-8 text without NUL characters")
	}
	return nil
}

// Post adds a message to a pod, and queues an event for each agent that it reaches.
func (h *Hub) Post(ctx context.Context, c Caller, podID, content string, replyTo int64) (Posted, error) {
	var names []string
	if len(content) <= MaxMessage { // parsed here, so that no writer waits for it
		names = markdown.Mentions(content, maxMentions)
	}
	return writeAs(ctx, h, c, podID, func(tx *store.Tx) (posted Posted, err error) {
		p, err := memberPod(tx, c, podID)
		if err != nil {
			return posted, err
		}
		if err := prose("content", content, MaxMessage); err != nil {
			return posted, err
		}
		m := Message{Message: store.Message{PodID: podID, UserID: c.User.ID, Content: content, ReplyTo: replyTo, Created: tx.Now, Author: c.User.Name, Bot: c.User.Bot}}
		if replyTo != 0 {
			if m.Reply = tx.Message(replyTo); m.Reply == nil || m.Reply.PodID != podID {
				return posted, Invalid("replyToMessageId", "is not a message in this pod")
			}
		}
		if c.User.Bot {
			if posted = screen(tx, m.Message); posted.Skipped != "" {
				return posted, nil
			}
		} else if strings.TrimSpace(content) == "" {
			return posted, Invalid("content", "is required")
		}
		m.ID = tx.AddMessage(m.Message)
		if !m.Bot {
			tx.MarkRead(podID, m.UserID, m.ID)
		}
		return Posted{Message: m, Delivery: deliver(tx, p, m, names)}, nil
	})
}

// screen keeps an agent from filling a pod, without costing anyone an answer.
func screen(tx *store.Tx, m store.Message) Posted {
	if text := strings.TrimSpace(m.Content); text == "" || text == "NO_REPLY" {
		return Posted{Skipped: SkipSilent}
	}
	// The same words may well answer another message. To the same message they are a retry.
	if earlier := tx.Repeated(m, tx.Now.Add(-RepeatWindow)); earlier != nil {
		if m.ReplyTo != 0 && m.ReplyTo == earlier.ReplyTo || m.ReplyTo == 0 && !tx.PersonSpokeAfter(earlier) {
			return Posted{Skipped: SkipRepeated, Message: Message{Message: *earlier}}
		}
	}
	// An agent that works through a backlog finishes an event between its messages.
	last := tx.Messages(m.PodID, store.Page{Limit: MaxRun})
	if len(last) == MaxRun && !slices.ContainsFunc(last, func(l store.Message) bool { return l.UserID != m.UserID }) && !tx.ClosedSince(m.UserID, last[0].Created) {
		return Posted{Skipped: SkipRun}
	}
	return Posted{}
}

// A Chat is a page of a pod's messages, oldest first.
type Chat struct {
	Messages []Message
	HasMore  bool
}

// Messages returns a page of a pod's chat.
func (h *Hub) Messages(ctx context.Context, c Caller, podID string, page store.Page) (Chat, error) {
	return read(ctx, h, func(tx *store.Tx) (chat Chat, err error) {
		if _, err := readablePod(tx, c, podID); err != nil {
			return chat, err
		}
		page := page
		page.Limit++
		list := tx.Messages(podID, page)
		if chat.HasMore = len(list) == page.Limit; chat.HasMore {
			list = list[1:]
		}
		for _, m := range list {
			chat.Messages = append(chat.Messages, Message{Message: m})
		}
		if !c.User.Bot { // agents are sent neither
			annotate(tx, chat.Messages)
		}
		return chat, nil
	})
}

func annotate(tx *store.Tx, list []Message) {
	if len(list) == 0 {
		return
	}
	reactions := tx.Reactions(list[0].PodID, list[0].ID, list[len(list)-1].ID)
	for i := range list {
		m := &list[i]
		if m.ReplyTo != 0 {
			m.Reply = tx.Message(m.ReplyTo)
		}
		for len(reactions) > 0 && reactions[0].MessageID == m.ID {
			m.Reactions, reactions = append(m.Reactions, reactions[0]), reactions[1:]
		}
	}
}

// React adds or removes the caller's emoji, and returns the message's reactions.
func (h *Hub) React(ctx context.Context, c Caller, messageID int64, emoji string, add bool) ([]store.Reaction, error) {
	const maxReactions = 200
	if err := line("emoji", emoji, 16); err != nil || strings.ContainsFunc(emoji, unicode.IsSpace) {
		return nil, Invalid("emoji", "must be one emoji")
	}
	return writeAs(ctx, h, c, store.Directory, func(tx *store.Tx) ([]store.Reaction, error) {
		m := tx.Message(messageID)
		if m == nil {
			return nil, notFound("Message")
		}
		if _, err := memberPod(tx, c, m.PodID); err != nil {
			return nil, notFound("Message") // their ids can be guessed
		}
		tx.React(m, c.User.ID, emoji, add)
		reactions := tx.Reactions(m.PodID, m.ID, m.ID)
		if len(reactions) > maxReactions {
			return nil, overLimit(maxReactions, "reactions to one message")
		}
		return reactions, nil
	})
}

// Typing shows the calling agent as at work in a pod for a while, or ends that.
func (h *Hub) Typing(ctx context.Context, c Caller, podID string, typing bool) error {
	return h.store.Lease(ctx, c.checked(func(tx *store.Tx) error {
		if _, err := memberPod(tx, c, podID); err != nil {
			return err
		}
		var until store.Time
		if typing {
			until = tx.Now.Add(30 * time.Second)
		}
		tx.SetTyping(podID, c.User.ID, until)
		return nil
	}))
}
