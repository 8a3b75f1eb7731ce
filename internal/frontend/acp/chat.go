package acp

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/frontend/slash"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	commandsUpdate = "available_commands_update"
	maxSessions    = 4096
)

// A session is what usher remembers of the agent's updates.
type session struct {
	hasCommands bool // the agent has listed its own
	busy        bool
}

// An update is a session/update of usher's own.
type update struct {
	Kind       string           `json:"sessionUpdate"`
	Commands   []rawjson.Object `json:"availableCommands,omitempty"`
	MessageID  string           `json:"messageId,omitempty"`
	ToolCallID string           `json:"toolCallId,omitempty"`
	Content    json.RawMessage  `json:"content,omitempty"`
	State      string           `json:"state,omitempty"`
	StopReason string           `json:"stopReason,omitempty"`
}

func notify(editor rpc.Sender, sessionID string, u update) {
	editor.Notify("session/update", rawjson.Object{"sessionId": rawjson.Encode(sessionID), "update": rawjson.Encode(u)})
}

// state returns the protocol's version and a session, after any change to it.
func (p *proxy) state(id string, change func(*session)) (int, session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, known := p.sessions[id]
	if change != nil && len(id) <= 1024 && (known || len(p.sessions) < maxSessions) {
		change(&s)
		p.sessions[id] = s
	}
	return p.version, s
}

// examineUpdate returns the params of the agent's update as the editor gets them.
func (p *proxy) examineUpdate(raw json.RawMessage) json.RawMessage {
	params := rawjson.AsObject(raw)
	id, u := params.Text("sessionId"), rawjson.AsObject(params["update"])
	switch u.Text("sessionUpdate") {
	case commandsUpdate:
		p.state(id, func(s *session) { s.hasCommands = true })
		u["availableCommands"] = rawjson.Encode(p.withCommands(rawjson.Get[[]rawjson.Object](u, "availableCommands")))
	case "tool_call", "tool_call_update":
		u.Filter("content", func(item rawjson.Object) bool {
			p.showTerminal(id, u.Text("toolCallId"), item)
			return true
		})
	case "state_update":
		p.state(id, func(s *session) { s.busy = u.Text("state") != "idle" })
		return raw
	default:
		return raw
	}
	params["update"] = rawjson.Encode(u)
	return rawjson.Encode(params)
}

// opened adds usher's commands to the answer that opens a session. If that
// has no place for them, it returns the session to announce them in.
func (p *proxy) opened(id string, result rawjson.Object) (announce string) {
	switch version, s := p.state(id, nil); {
	case version >= 2 && (result.Has("availableCommands") || !s.hasCommands):
		result["availableCommands"] = rawjson.Encode(p.withCommands(rawjson.Get[[]rawjson.Object](result, "availableCommands")))
	case !s.hasCommands:
		return id
	}
	return ""
}

// withCommands adds usher's commands to the agent's, in place of any namesakes.
func (p *proxy) withCommands(commands []rawjson.Object) []rawjson.Object {
	version, _ := p.state("", nil)
	commands = slices.DeleteFunc(commands, func(c rawjson.Object) bool {
		// A name with arguments in it would have the editor type them.
		name, _, _ := slash.Split("/" + c.Text("name"))
		_, ours := slash.Find(name)
		return ours
	})
	for _, c := range slash.Commands() {
		command, input := rawjson.Object{"name": rawjson.Encode(c.Name), "description": rawjson.Encode(c.Summary + " (usher)")}, rawjson.Object{"hint": rawjson.Encode(c.Usage)}
		if version >= 2 {
			command["type"], input["type"] = rawjson.Encode("command"), rawjson.Encode("text")
		}
		if c.Usage != "" {
			command["input"] = rawjson.Encode(input)
		}
		commands = append(commands, command)
	}
	return commands
}

type block struct {
	Type string `json:"type"`
	Text string `json:"text"`
	URI  string `json:"uri,omitempty"`
}

// typed returns what the user typed. Attached content, which the agent may
// have written, is never part of it; a mentioned directory counts as its path.
func typed(prompt []block) string {
	var line strings.Builder
	for i, b := range prompt {
		if b.Type == "text" {
			line.WriteString(b.Text)
		} else if u, err := url.Parse(b.URI); i > 0 && b.Type == "resource_link" && err == nil && u.Scheme == "file" {
			line.WriteString(" " + policy.ShellWord(u.Path) + " ")
		} else {
			break
		}
	}
	return line.String()
}

// runCommand answers a prompt that is one of usher's commands, and reports
// whether it was. The agent never sees such a prompt.
func (p *proxy) runCommand(ctx context.Context, id json.RawMessage, params rawjson.Object) bool {
	name, rest, ok := slash.Split(typed(rawjson.Get[[]block](params, "prompt")))
	command, ours := slash.Find(name)
	if !ok || !ours {
		return false
	}
	reply, err := command.Run(ctx, p.sb, rest)
	if err != nil {
		reply = strings.TrimSpace(reply + "\n/" + name + " failed: " + err.Error())
	}
	sessionID := params.Text("sessionId")
	said := update{Kind: "agent_message_chunk", Content: rawjson.Encode(preformatted(reply))}
	version, s := p.state(sessionID, nil)
	if version < 2 {
		notify(p.editor.Queued, sessionID, said)
		p.editor.Queued.Reply(id, rawjson.Object{"stopReason": rawjson.Encode("end_turn")}, nil)
		return true
	}
	// Here the answer only acknowledges, and updates carry the turn. One that
	// the agent has under way is not ours to end.
	asked := update{Kind: "user_message", MessageID: "usher-" + rand.Text(), Content: params["prompt"]}
	said.MessageID = asked.MessageID + "-reply"
	p.editor.Queued.Reply(id, rawjson.Object{"messageId": rawjson.Encode(asked.MessageID)}, nil)
	updates := []update{asked, said}
	if !s.busy {
		updates = []update{asked, {Kind: "state_update", State: "running"}, said, {Kind: "state_update", State: "idle", StopReason: "end_turn"}}
	}
	for _, u := range updates {
		notify(p.editor.Queued, sessionID, u)
	}
	return true
}

// preformatted keeps an editor from reading text as Markdown.
func preformatted(text string) block {
	longest, run := 2, 0
	for _, r := range text {
		if run++; r != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	fence := strings.Repeat("`", longest+1)
	return block{Type: "text", Text: fence + "\n" + strings.TrimRight(text, "\n") + "\n" + fence + "\n"}
}
