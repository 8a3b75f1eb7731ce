package console

import (
	"cmp"
	"slices"
	"strconv"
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
	Pod     core.Pod
	Member  bool
	Seats   []store.Member
	Lines   []chatLine
	Earlier int64 // the id before which there are more messages
	Past    bool  // this is not the latest page
	Awaited []awaited
	Live    string
}

type chatLine struct {
	core.Message
	Follows bool // its author's last message, closely
	Quote   *store.Message
}

// An awaited seat has a Trouble if its answer will not come as things are.
type awaited struct {
	core.Awaited
	Trouble string
}

func awaitedOf(a core.Awaited) awaited {
	status, tone := statusOf(a.Seat)
	if tone == "good" || tone == "busy" || a.Working && a.Machine == nil { // the last was attached by hand
		return awaited{Awaited: a}
	}
	if a.Report != nil && a.Report.LastError != "" {
		status += ": " + a.Report.LastError
	} else if a.Report != nil && a.Report.State == commonly.StateRunning && len(a.Report.Refusals) > 0 {
		status = "" // it answers as it was declared before
	}
	return awaited{a, status}
}

func chatTopics(r *request) []string { return []string{r.pod(), store.AnySeat} }

func chatPage(r *request) (v view, err error) {
	var data chatData
	if data.Pod, err = r.hub.Pod(r.Context(), r.caller, r.pod()); err != nil {
		return v, err
	}
	before, _ := strconv.ParseInt(r.URL.Query().Get("before"), 10, 64) // anything else shows the latest
	chat, err := r.hub.Messages(r.Context(), r.caller, r.pod(), store.Page{Limit: pageOfMessages, BeforeID: before})
	if err != nil {
		return v, err
	}
	var last core.Message
	for _, m := range chat.Messages {
		line := chatLine{Message: m}
		if m.ReplyTo != last.ID { // what stands just above needs no quoting
			line.Quote = m.Reply
		}
		line.Follows = m.UserID == last.UserID && m.Created < last.Created.Add(5*time.Minute) && line.Quote == nil
		data.Lines, last = append(data.Lines, line), m
	}
	if chat.HasMore {
		data.Earlier = chat.Messages[0].ID
	}
	data.Member, data.Past, data.Live = data.Pod.Has(r.caller.User.ID), before != 0, liveURL("/pods/"+data.Pod.ID, "", "")
	data.Seats = slices.DeleteFunc(slices.Clone(data.Pod.Members), func(m store.Member) bool { return !m.Bot || m.Paused })
	data.Seats = data.Seats[:min(len(data.Seats), mostNames)]
	seats, err := r.hub.Awaited(r.Context(), r.caller, r.pod(), mostNames)
	for _, a := range seats {
		data.Awaited = append(data.Awaited, awaitedOf(a))
	}
	return view{Template: "chat", Title: data.Pod.Name, Here: "/pods/" + data.Pod.ID, Data: data}, err
}

func postMessage(r *request) (string, error) {
	_, err := r.hub.Post(r.Context(), r.caller, r.pod(), r.text("content"), 0)
	return "/pods/" + r.pod(), err
}

func joinPod(r *request) (string, error) {
	_, err := r.hub.Join(r.Context(), r.caller, r.pod())
	return "/pods/" + r.pod(), err
}
