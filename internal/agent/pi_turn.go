package agent

import (
	"cmp"
	_ "embed" // for piFloor
	"encoding/json"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/sys/rawjson"
)

//go:embed pi_floor.js
var piFloor string

type piEvent struct {
	Type, ID string
	Message  struct {
		Role, StopReason, ErrorMessage string
		Content                        json.RawMessage // a list in an assistant's message
	}
}

// readPi takes the last reply, since pi itself retries after a failed one.
func readPi(o *outcome, e piEvent) {
	if e.Type == "session" {
		o.Session = e.ID
	}
	var parts []struct{ Type, Text string }
	if e.Type != "message_end" || e.Message.Role != "assistant" || json.Unmarshal(e.Message.Content, &parts) != nil {
		return
	}
	o.Text, o.failure, o.done = "", "", e.Message.StopReason != "toolUse"
	for _, part := range parts {
		if part.Type == "text" {
			o.Text += part.Text
		}
	}
	if stop := e.Message.StopReason; stop == "error" || stop == "aborted" {
		o.failure = cmp.Or(e.Message.ErrorMessage, "the turn ended with: "+stop)
	}
}

func (c *pi) headless(in *Instance, t Turn, readable []string) (*Launch, error) {
	argv := slices.Concat(
		[]string{"pi", "--print", "--mode", "json", "--no-prompt-templates"},
		option("--model", t.Model), option("--thinking", t.Effort), option("--session", t.Session),
	)
	if provider := in.request.Provider; provider != nil && t.Model != "" {
		argv = append(argv, "--provider", provider.ID)
	}
	if !t.Public {
		return newLaunch(argv, preamble+t.Prompt, readPi), nil
	}
	argv = append(argv, "--no-approve", "--no-context-files", "--no-themes", "--no-skills", "--tools", "read,grep,find,ls,mcp__*",
		"--no-extensions", "--extension", "builtin:mcp", "--extension", filepath.Join(in.dir, "floor.js"))
	for _, dir := range t.Skills {
		argv = append(argv, "--skill", dir)
	}
	l := newLaunch(argv, preamble+t.Prompt, readPi)
	l.Env = []string{"USHER_READABLE=" + string(rawjson.Encode(append([]string{in.request.Workspace}, readable...)))}
	return l, in.state.write("floor.js", []byte(piFloor))
}
