package core

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

const (
	maxMentions = 1000 // names in one message
	maxInbox    = 1000 // open events of one agent

	// Agents that mention each other are cut off after this many in the window.
	maxFromBots   = 4
	fromBotWindow = 5 * time.Minute
)

// A Span is a stretch of a message: a mention with its @, or other text.
type Span struct {
	Text    string
	Mention bool
}

// Spans splits a message at its mentions. The @ of an email address is none.
func Spans(text string) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		start := 0
		for i := 0; i < len(text); i++ {
			if text[i] != '@' || i > 0 && isAlphanumeric(text[i-1]) {
				continue
			}
			end := nameEnd(text, i+1)
			if end == i+1 {
				continue
			}
			if end < len(text) && text[end] == '/' && nameEnd(text, end+1) > end+1 {
				end = nameEnd(text, end+1) // @scope/name
			}
			if start < i && !yield(Span{Text: text[start:i]}) || !yield(Span{Text: text[i:end], Mention: true}) {
				return
			}
			start, i = end, end-1
		}
		if start < len(text) {
			yield(Span{Text: text[start:]})
		}
	}
}

func nameEnd(text string, i int) int {
	for i < len(text) && (isAlphanumeric(text[i]) || text[i] == '-') {
		i++
	}
	return i
}

func isAlphanumeric(b byte) bool { return isLetterOrDigit(rune(b)) || b >= 'A' && b <= 'Z' }

// mentionsIn returns the distinct names that a message mentions, in lower case.
func mentionsIn(text string) (names []string) {
	for span := range Spans(text) {
		if name := strings.ToLower(span.Text[1:]); span.Mention && len(names) < maxMentions && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// frame tells a model where it is, as its tools take the pod's id.
func frame(p store.Pod, what string) string {
	return fmt.Sprintf("[Pod %q, podId %s: %s.]\n\n", p.Name, p.ID, what)
}

// A Delivery counts the agents that a message reached.
type Delivery struct {
	Mentioned, Woken int
	AgentsInPod      int // counted only for a person's message
}

// deliver queues at most one event for each agent, and none for the author.
func deliver(tx *store.Tx, p store.Pod, m Message) (d Delivery) {
	payload := commonly.Payload{
		MessageID: commonly.ID(strconv.FormatInt(m.ID, 10)), UserID: m.UserID, Username: m.Author, Source: "chat", MessageType: "text",
		Content: frame(p, fmt.Sprintf("message %d from %q", m.ID, m.Author)) + m.Content, CreatedAt: m.Created.UTC(), SenderIsHuman: new(!m.Bot),
	}
	reached := map[string]bool{m.UserID: true}
	queue := func(kind string, agentIDs []string) (queued int) {
		for _, id := range agentIDs {
			if reached[id] || tx.Inbox(id).Open >= maxInbox || m.Bot && tx.CountFromBots(id, p.ID, tx.Now.Add(-fromBotWindow)) >= maxFromBots {
				continue
			}
			reached[id] = true
			tx.AddEvent(store.Event{ID: store.NewID(), AgentID: id, PodID: p.ID, Type: kind, Payload: payload, FromBot: m.Bot})
			queued++
		}
		return queued
	}
	for _, name := range mentionsIn(m.Content) {
		payload.Mentions = []string{name}
		ids := tx.Answering(p.ID, name)
		if first, _, scoped := strings.Cut(name, "/"); scoped && len(ids) == 0 {
			ids = tx.Answering(p.ID, first) // as in "@alpha/@beta" or "@alpha/others"
		}
		d.Mentioned += queue(commonly.EventMention, ids)
	}
	payload.Mentions = nil
	if !m.Bot && m.Reply != nil && m.Reply.Bot { // to answer an agent is to address it
		if answered := tx.Member(p.ID, m.Reply.UserID); answered != nil && !answered.Paused {
			d.Mentioned += queue(commonly.EventMention, []string{answered.UserID})
		}
	}
	payload.WakeOnMessage = true
	d.Woken = queue(commonly.EventMessagePosted, tx.Waking(p.ID, store.WakeAlways))
	if !m.Bot {
		d.Woken += queue(commonly.EventMessagePosted, tx.Waking(p.ID, store.WakePeople))
		d.AgentsInPod = tx.CountMembers(p.ID, true)
	}
	return d
}
