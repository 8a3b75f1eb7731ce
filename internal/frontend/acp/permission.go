package acp

import (
	"context"
	"crypto/rand"
	"sync"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/rawjson"
)

// permissions are the sandbox's requests, as questions to the editor. Their ids
// are random and the agent never sees them, so it can neither answer one nor
// have the answer to a question of its own taken for one.
type permissions struct {
	mu      sync.Mutex
	session string // the one that the user last used
	leave   func()
	asked   map[string]sandbox.Request
}

type permissionParams struct {
	SessionID string `json:"sessionId"`
	// Version 1 has the title in a tool call, and version 2 beside the options.
	ToolCall *permissionCall    `json:"toolCall,omitempty"`
	Title    string             `json:"title,omitempty"`
	Options  []permissionOption `json:"options"`
}

type permissionCall struct {
	ID    string `json:"toolCallId"`
	Title string `json:"title"`
	Kind  string `json:"kind"`
}

type permissionOption struct {
	ID   string `json:"optionId"`
	Name string `json:"name"`
	Kind string `json:"kind"`
}

// attend notes that the user is prompting in a session, where requests then show.
func (p *proxy) attend(session string) {
	p.permissions.mu.Lock()
	defer p.permissions.mu.Unlock()
	p.permissions.session = session
	if p.permissions.leave == nil {
		p.permissions.asked = make(map[string]sandbox.Request)
		p.permissions.leave = p.sb.Attend(p.askPermission)
	}
}

func (p *proxy) stopAttending() {
	p.permissions.mu.Lock()
	defer p.permissions.mu.Unlock()
	if p.permissions.leave != nil {
		p.permissions.leave()
	}
}

func (p *proxy) askPermission(settled context.Context, r sandbox.Request) {
	if r.Kind == request.Held { // nothing waits for it, and its change needs a review
		return
	}
	id := rawjson.Encode("usher-" + rand.Text())
	p.permissions.mu.Lock()
	p.permissions.asked[idKey(id)] = r
	params := permissionParams{SessionID: p.permissions.session, Title: "usher: let the sandbox " + r.Summary(), Options: []permissionOption{
		{"once", "Allow until the agent ends", "allow_once"}, {"always", "Always allow in this workspace", "allow_always"}, {"deny", "Deny", "reject_once"},
	}}
	p.permissions.mu.Unlock()
	if version, _ := p.state("", nil); version < 2 {
		params.ToolCall, params.Title = &permissionCall{"usher-request-" + r.ID, params.Title, "other"}, ""
	}
	p.editor.Queued.Send(rpc.Message{ID: id, Method: "session/request_permission", Params: rawjson.Encode(params)})
	<-settled.Done()
	if _, open := p.permissions.take(idKey(id)); open {
		p.editor.Queued.Notify("$/cancel_request", rawjson.Object{"requestId": id})
	}
}

func (all *permissions) take(key string) (sandbox.Request, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	r, found := all.asked[key]
	delete(all.asked, key)
	return r, found
}

// takePermission carries out an answer of the editor's, and reports whether it was to us.
func (p *proxy) takePermission(ctx context.Context, m rpc.Message) bool {
	if m.ID == nil {
		return false
	}
	r, ours := p.permissions.take(idKey(m.ID))
	outcome := rawjson.AsObject(m.Result).Child("outcome")
	choice := outcome.Text("optionId")
	if !ours || m.Error != nil || outcome.Text("outcome") != "selected" {
		return ours // it goes on waiting, for /approve
	}
	_, err := p.sb.Answer(ctx, sandbox.RequestAnswer{ID: r.ID, Approve: choice == "once" || choice == "always", Save: choice == "always"})
	if err != nil {
		p.permissions.mu.Lock()
		session := p.permissions.session
		p.permissions.mu.Unlock()
		said := update{Kind: "agent_message_chunk", Content: rawjson.Encode(preformatted("usher: " + err.Error()))}
		if version, _ := p.state("", nil); version >= 2 {
			said.MessageID = "usher-" + rand.Text()
		}
		notify(p.editor.Queued, session, said)
	}
	return true
}
