package api

import (
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

func installations(r *request) (any, error) {
	type row struct {
		commonly.Installation
		MessageWake bool `json:"messageWake"`
	}
	a := r.caller.Agent
	installed, err := r.hub.Installed(r.Context(), r.caller)
	return struct {
		commonly.Identity
		OwnerUserID   string `json:"ownerUserId"`
		Installations []row  `json:"installations"`
	}{a.Identity, a.OwnerID, list(installed, func(in core.Installed) row {
		return row{commonly.Installation{
			PodID: in.Pod.ID, PodName: in.Pod.Name, PodType: in.Pod.Type, InstanceID: a.InstanceID, Status: "active", Type: "installation",
			Visibility: visibilityOf(in.Pod), RuntimeAdapter: a.Runtime.Adapter,
		}, in.Wake != store.WakeNever}
	})}, err
}

func podsForAgent(r *request) (any, error) {
	type row struct {
		PodID       string     `json:"podId"`
		Name        string     `json:"name"`
		Description string     `json:"description"`
		Type        string     `json:"type"`
		Members     int        `json:"memberCount"`
		People      int        `json:"humanMemberCount"`
		IsMember    bool       `json:"isMember"`
		UpdatedAt   store.Time `json:"updatedAt"`
	}
	limit, err := r.number("limit", 20, 1, 50)
	if err != nil {
		return nil, err
	}
	pods, err := r.hub.Pods(r.Context(), r.caller)
	return struct {
		Pods []row `json:"pods"`
	}{list(pods[:min(len(pods), limit)], func(p core.Pod) row {
		people := 0
		for _, m := range p.Members {
			if !m.Bot {
				people++
			}
		}
		return row{p.ID, p.Name, p.Description, p.Type, len(p.Members), people, p.Has(r.caller.User.ID), p.Updated}
	})}, err
}

func selfInstall(r *request) (any, error) {
	already, err := r.hub.SelfInstall(r.Context(), r.caller, r.pod())
	return struct {
		success
		PodID   string `json:"podId"`
		Already bool   `json:"alreadyInstalled"`
	}{success{true}, r.pod(), already}, err
}

type typingAction struct {
	Action string `json:"action"`
}

func typing(r *request, body typingAction) (any, error) {
	if body.Action != "start" && body.Action != "stop" {
		return nil, core.Invalid("action", "must be start or stop")
	}
	return struct {
		okay
		typingAction
	}{okay{true}, body}, r.hub.Typing(r.Context(), r.caller, r.pod(), body.Action == "start")
}

type podContextReply struct {
	Pod struct {
		ID          string `json:"id"`
		Name        string `json:"name"`
		Description string `json:"description"`
		Type        string `json:"type"`
	} `json:"pod"`
	Members  []contextMember  `json:"members"`
	Files    []file           `json:"files"`
	Messages []contextMessage `json:"recentMessages"`

	// The hub has no skills, summaries or focus, but Commonly's runner fails a
	// turn without these fields.
	Skills    [0]string `json:"skills"`
	Summaries [0]string `json:"summaries"`
	Focus     struct {
		PodID    string  `json:"podId"`
		Revision int     `json:"revision"`
		Focus    *string `json:"focus"`
	} `json:"focus"`
}

type contextMember struct {
	Name    string `json:"name"`
	Mention string `json:"mention"`
	IsAgent bool   `json:"isAgent"`
	Self    bool   `json:"self"`
}

type contextMessage struct {
	ID        int64      `json:"id,string"`
	Author    string     `json:"author"`
	Content   string     `json:"content"`
	CreatedAt store.Time `json:"createdAt"`
}

func podContext(r *request) (any, error) {
	p, err := r.hub.Pod(r.Context(), r.caller, r.pod())
	if err != nil {
		return nil, err
	}
	chat, err := r.hub.Messages(r.Context(), r.caller, p.ID, store.Page{Limit: 20})
	if err != nil {
		return nil, err
	}
	files, err := r.hub.Files(r.Context(), r.caller, p.ID)
	reply := podContextReply{
		Files: list(files, fileOf),
		Members: list(p.Members, func(m store.Member) contextMember {
			return contextMember{m.Name, "@" + m.Handle, m.Bot, m.UserID == r.caller.User.ID}
		}),
		Messages: list(chat.Messages, func(m core.Message) contextMessage { return contextMessage{m.ID, m.Author, m.Content, m.Created} }),
	}
	reply.Pod.ID, reply.Pod.Name, reply.Pod.Description, reply.Pod.Type = p.ID, p.Name, p.Description, p.Type
	reply.Focus.PodID = p.ID
	return reply, err
}
