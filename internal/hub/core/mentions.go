package core

import (
	"fmt"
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

// frame tells a model where it is, as its tools take the pod's id.
func frame(p store.Pod, what string) string {
	return fmt.Sprintf("[Pod %q, podId %s: %s.]\n\n", p.Name, p.ID, what)
}

// A Delivery counts the agents that a message reached.
type Delivery struct {
	Mentioned, Woken int
	AgentsInPod      int // counted only for a person's message
}

func payloadOf(p store.Pod, m store.Message) commonly.Payload {
	return commonly.Payload{
		MessageID: commonly.ID(strconv.FormatInt(m.ID, 10)), UserID: m.UserID, Username: m.Author, Source: "chat", MessageType: "text",
		Content: frame(p, fmt.Sprintf("message %d from %q", m.ID, m.Author)) + m.Content, CreatedAt: m.Created.UTC(), SenderIsHuman: new(!m.Bot),
	}
}

// undeliverable says why an agent in a pod cannot be given an event, if it cannot.
func undeliverable(tx *store.Tx, podID, agentID string) *commonly.Problem {
	if m, _ := found(tx.Member(podID, agentID)); m.Paused {
		return &commonly.Problem{Cause: "It is paused in this pod.", Next: "Ask again once its owner has made it active."}
	}
	if tx.Inbox(agentID).Open >= maxInbox {
		return &commonly.Problem{Cause: fmt.Sprintf("It has %d messages waiting, which is the limit.", maxInbox), Next: "Ask again once it has caught up."}
	}
	return nil
}

// deliver queues at most one event for each agent, and none for the author.
// names are those that the message mentions.
func deliver(tx *store.Tx, p store.Pod, m Message, names []string) (d Delivery) {
	payload := payloadOf(p, m.Message)
	reached := map[string]bool{m.UserID: true}
	queue := func(kind string, agentIDs []string) (queued int) {
		for _, id := range agentIDs {
			if reached[id] || m.Bot && tx.CountFromBots(id, p.ID, tx.Now.Add(-fromBotWindow)) >= maxFromBots {
				continue
			}
			reached[id] = true
			e := store.Event{ID: store.NewID(), AgentID: id, PodID: p.ID, Type: kind, Payload: payload, FromBot: m.Bot}
			if problem := undeliverable(tx, p.ID, id); problem == nil {
				tx.AddEvent(e)
				queued++
			} else if !m.Bot && kind == commonly.EventMention { // a person waits for the answer
				settle(tx, e, problem)
			}
		}
		return queued
	}
	for _, name := range names {
		payload.Mentions = []string{name}
		ids := tx.Answering(p.ID, name)
		if first, _, scoped := strings.Cut(name, "/"); scoped && len(ids) == 0 {
			name, ids = first, tx.Answering(p.ID, first) // as in "@alpha/others"
		}
		d.Mentioned += queue(commonly.EventMention, ids)
		if person := tx.Person(name); person != nil {
			tx.AddMention(m.Message, person.ID)
		}
	}
	payload.Mentions = nil
	switch { // to answer someone is to address them
	case m.Reply == nil:
	case !m.Reply.Bot:
		tx.AddMention(m.Message, m.Reply.UserID)
	case !m.Bot && tx.Member(p.ID, m.Reply.UserID) != nil:
		d.Mentioned += queue(commonly.EventMention, []string{m.Reply.UserID})
	}
	payload.WakeOnMessage = true
	d.Woken = queue(commonly.EventMessagePosted, tx.Waking(p.ID, store.WakeAlways))
	if !m.Bot {
		d.Woken += queue(commonly.EventMessagePosted, tx.Waking(p.ID, store.WakePeople))
		d.AgentsInPod = tx.CountMembers(p.ID, true)
	}
	return d
}
