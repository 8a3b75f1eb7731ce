package conversation

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/rawjson"
)

// Codex returns Codex's format, in which all projects share one tree of dates.
func Codex() *Format {
	return &Format{
		Dir: func(string) string { return "sessions" }, depth: 3,
		Resume: []string{"codex", "resume"}, resumeWords: []string{"resume", "fork"}, rewrite: rewriteCodex,
	}
}

type codexLine[Payload any] struct {
	Time    time.Time `json:"timestamp"`
	Type    string    `json:"type"`
	Payload Payload   `json:"payload"`
}

// A codexMeta has none of the instructions that Codex would keep there.
type codexMeta struct {
	ID         string    `json:"id"`
	Time       time.Time `json:"timestamp"`
	Cwd        string    `json:"cwd"`
	Originator string    `json:"originator"`
	Version    string    `json:"cli_version"`
	Source     string    `json:"source"`
	Provider   string    `json:"model_provider,omitempty"`
}

type codexItem struct {
	Type      string   `json:"type"`
	Role      string   `json:"role,omitempty"`
	Content   content  `json:"content,omitempty"`
	Name      string   `json:"name,omitempty"`
	Namespace string   `json:"namespace,omitempty"`
	CallID    string   `json:"call_id,omitempty"`
	Arguments *string  `json:"arguments,omitempty"`
	Input     *string  `json:"input,omitempty"`
	Output    *content `json:"output,omitempty"`
}

// A codexEvent is what Codex shows of a message, on its screen and in its list.
type codexEvent struct {
	Type    string `json:"type"`
	Message string `json:"message"`
}

func rewriteCodex(lines [][]byte, c *Copy) error {
	var first codexLine[codexMeta]
	if len(lines) > 0 {
		_ = json.Unmarshal(lines[0], &first) // its source may be an object
	}
	if first.Type != "session_meta" {
		return errors.New("it does not start as Codex's conversations do")
	}
	now := c.modified.UTC()
	c.name = c.modified.Format("2006/01/02/rollout-2006-01-02T15-04-05-") + c.ID + extension
	c.add(rawjson.Encode(codexLine[codexMeta]{now, first.Type, codexMeta{
		ID: c.ID, Time: now, Cwd: c.workspace, Originator: "usher", Source: "cli", Version: word(first.Payload.Version), Provider: word(first.Payload.Provider),
	}}))
	for _, text := range lines {
		var l codexLine[codexItem]
		if json.Unmarshal(text, &l) != nil || l.Type != "response_item" {
			continue
		}
		shown := len(c.Messages)
		item, ok := c.keepItem(l.Payload)
		if !ok {
			continue
		}
		c.add(rawjson.Encode(codexLine[codexItem]{l.Time, l.Type, item}))
		for _, m := range c.Messages[shown:] {
			if kind := map[string]string{"user": "user_message", "assistant": "agent_message"}[m.Role]; kind != "" {
				c.add(rawjson.Encode(codexLine[codexEvent]{l.Time, "event_msg", codexEvent{kind, m.Text}}))
			}
		}
	}
	return nil
}

func (c *Copy) keepItem(item codexItem) (codexItem, bool) {
	kept := codexItem{Type: item.Type, CallID: word(item.CallID)}
	switch item.Type {
	case "message":
		if item.Role != "user" && item.Role != "assistant" {
			return kept, false
		}
		// Codex tells the model of its surroundings in the user's name, and will do so anew.
		kept.Role, kept.Content = item.Role, c.keep(item.Role, slices.DeleteFunc(item.Content, func(b block) bool {
			return strings.HasPrefix(b.Text, "# AGENTS.md instructions") || strings.HasPrefix(b.Text, "<environment_context>")
		}))
		return kept, len(kept.Content) > 0
	case "function_call", "custom_tool_call":
		kept.Name, kept.Namespace, kept.Arguments, kept.Input = word(item.Name), word(item.Namespace), item.Arguments, item.Input
		c.show("call", kept.Name+" "+*cmp.Or(item.Arguments, new(""))+*cmp.Or(item.Input, new("")))
	case "function_call_output", "custom_tool_call_output":
		kept.Output = new(c.keep("result", *cmp.Or(item.Output, new(content))))
		for i := range *kept.Output {
			(*kept.Output)[i].Type = "input_text"
		}
	default:
		return kept, false
	}
	return kept, true
}
