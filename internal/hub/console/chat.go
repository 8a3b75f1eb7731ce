package console

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

const (
	pageOfMessages = 100
	mostNames      = 8 // in a line of seats
)

// home goes to the caller's most active pod.
func home(r *request) error {
	pods, _, err := r.hub.PodNames(r.Context(), r.caller)
	if err != nil {
		return err
	}
	if len(pods) == 0 {
		return r.redirect("/pods/new")
	}
	return r.redirect("/pods/" + slices.MaxFunc(pods, func(a, b store.Pod) int { return cmp.Compare(a.Updated, b.Updated) }).ID)
}

type chatData struct {
	core.Room
	Member  bool
	Seats   []store.Member
	Lines   []chatLine
	Awaited []awaited
	Last    int64 // the id of the last message shown
	Live    string
	Limit   int64 // of an upload
}

type chatLine struct {
	core.Message
	Follows bool // its author's last message, closely
	Unread  bool // it is the first that the reader has not seen
	Quote   *store.Message
	Turns   []shownTurn // those that ended after it
}

// An awaited seat has a Trouble if its answer will not come as things are.
type awaited struct {
	core.Awaited
	Trouble *commonly.Problem
	Shown   *shownTurn
}

func (r *request) awaitedOf(a core.Awaited) awaited {
	out := awaited{Awaited: a, Trouble: statusOf(a.Seat).Trouble}
	if a.Working && a.Machine == nil && a.Report == nil { // it runs by hand, and sends no reports
		out.Trouble = nil
	}
	if a.Turn != nil && (out.Trouble == nil || a.Turn.Report.State == commonly.TurnRetrying) {
		out.Shown = new(r.shown(*a.Turn))
	}
	return out
}

func chatTopics(r *request) []string { return []string{r.pod(), store.AnySeat} }

// window reads which messages are asked for: before an id, after it, or around it.
func (r *request) window() core.Window {
	w := core.Window{Limit: pageOfMessages, BeforeID: r.number("before"), AfterID: r.number("after"), Ahead: pageOfMessages}
	if at := r.number("at"); at != 0 {
		w.AfterID, w.Ahead = at, pageOfMessages/2
	}
	return w
}

func chatPage(r *request) (v view, err error) {
	room, err := r.hub.Room(r.Context(), r.caller, r.pod(), r.window())
	if err != nil {
		return v, err
	}
	data := chatData{Room: room, Live: liveURL("/pods/"+room.Pod.ID, "", ""), Limit: core.MaxUpload}
	readTo := int64(math.MaxInt64)
	for _, m := range room.Pod.Members {
		if m.UserID == r.caller.User.ID {
			data.Member, readTo = true, m.ReadTo
		} else if m.Bot && !m.Paused && len(data.Seats) < mostNames {
			data.Seats = append(data.Seats, m)
		}
	}
	last := *cmp.Or(room.Previous, new(store.Message))
	for _, m := range room.Messages {
		line := chatLine{Message: m, Unread: m.ID > readTo && last.ID <= readTo && !r.scripted()}
		if m.ReplyTo != last.ID { // what stands just above needs no quoting
			line.Quote = m.Reply
		}
		// The first line of a page has its author, who may be out of sight.
		line.Follows = len(data.Lines) > 0 && m.UserID == last.UserID && m.Created < last.Created.Add(5*time.Minute) && line.Quote == nil
		for _, t := range room.Turns {
			if t.AfterID == m.ID {
				line.Turns = append(line.Turns, r.shown(t))
			}
		}
		data.Lines, data.Last, last = append(data.Lines, line), m.ID, m.Message
	}
	for _, a := range room.Awaited {
		one := r.awaitedOf(a)
		if one.Trouble != nil && slices.ContainsFunc(room.Turns, func(t core.Turn) bool {
			return t.AfterID == data.Last && slices.Contains(t.Report.Problems, *one.Trouble)
		}) {
			one.Trouble = &commonly.Problem{Cause: "It will be given the message again."} // the cause stands just above
		}
		data.Awaited = append(data.Awaited, one)
	}
	if room.Latest && data.Last > readTo {
		_ = r.hub.MarkRead(r.Context(), r.caller, room.Pod.ID, data.Last) // a full disk must not close the room
	}
	return view{Template: "chat", Title: room.Pod.Name, Here: "/pods/" + room.Pod.ID, Reading: room.Latest, Data: data}, nil
}

// podList is the part of the sidebar that shows what is unread.
func podList(r *request) (v view, err error) {
	query := r.URL.Query()
	v = view{Template: "chat", Block: "pods", Here: query.Get("here"), Reading: query.Get("reading") == "true"}
	v.Pods, v.Public, err = r.hub.Unread(r.Context(), r.caller)
	return v, err
}

func podTopics(r *request) []string {
	topics := []string{r.caller.User.ID}
	pods, _, _ := r.hub.PodNames(r.Context(), r.caller) // podList reports a failure
	for _, p := range pods {
		topics = append(topics, p.ID)
	}
	return topics
}

func postMessage(r *request) (string, error) {
	_, err := r.hub.Post(r.Context(), r.caller, r.pod(), r.text("content"), 0)
	return "/pods/" + r.pod(), err
}

func joinPod(r *request) (string, error) {
	_, err := r.hub.Join(r.Context(), r.caller, r.pod())
	return "/pods/" + r.pod(), err
}
