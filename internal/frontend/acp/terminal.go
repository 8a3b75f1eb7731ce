package acp

import (
	"context"
	"strings"
	"sync"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/rawjson"
)

// maxOutput is the most that a terminal keeps.
const maxOutput = 1 << 20

// terminalPrefix tells usher's terminals from any that the agent manages.
const terminalPrefix = "usher-"

// A terminal is a command that the agent asked the editor to run.
type terminal struct {
	*job.Job
	shown sync.Once
}

type terminalParams struct {
	TerminalID string   `json:"terminalId"`
	Command    string   `json:"command"`
	Args       []string `json:"args"`
	Cwd        string   `json:"cwd"`
	Limit      *uint64  `json:"outputByteLimit"`
	Env        []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"env"`
}

type exitStatus struct {
	ExitCode int `json:"exitCode"`
}

type terminalOutput struct {
	Output     string      `json:"output"`
	Truncated  bool        `json:"truncated"`
	ExitStatus *exitStatus `json:"exitStatus,omitempty"`
}

func (t *terminal) status() *exitStatus {
	if !t.Ended() {
		return nil
	}
	exit, _ := t.Wait() // a failure to wait shows in the status
	return &exitStatus{exit.Code}
}

func (p *proxy) serveTerminal(lifetime, ctx context.Context, m rpc.Message) (any, error) {
	var params terminalParams
	if err := rpc.Decode(m.Params, &params); err != nil {
		return nil, err
	}
	id := strings.TrimPrefix(params.TerminalID, terminalPrefix)
	var act func(*terminal) (any, error)
	switch m.Method {
	case "terminal/create":
		id, err := p.terminals.Add(func(string) (*terminal, error) { return p.startTerminal(lifetime, params) })
		return rawjson.Object{"terminalId": rawjson.Encode(terminalPrefix + id)}, err
	case "terminal/output":
		act = func(t *terminal) (any, error) {
			status := t.status()
			text, dropped := t.Output(false)
			return terminalOutput{text, dropped > 0, status}, nil
		}
	case "terminal/wait_for_exit":
		act = func(t *terminal) (any, error) {
			select {
			case <-t.Done():
				return t.status(), nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	case "terminal/kill", "terminal/release":
		act = func(t *terminal) (any, error) {
			if t.Kill(); m.Method == "terminal/release" {
				p.terminals.Remove(id)
			}
			return rawjson.Object{}, nil
		}
	default:
		return nil, rpc.UnknownMethod(m.Method)
	}
	t, err := p.terminals.Get(id)
	if err != nil {
		return nil, rpc.AsError(err, codeNotFound)
	}
	return act(t)
}

func (p *proxy) startTerminal(ctx context.Context, params terminalParams) (*terminal, error) {
	if params.Command == "" {
		return nil, rpc.Errorf(rpc.CodeInvalidParams, "command is required")
	}
	cmd := sandbox.Command{Argv: append([]string{params.Command}, params.Args...), Dir: params.Cwd}
	if len(params.Args) == 0 {
		// Editors hand it to a shell, and agents rely on that.
		cmd.Argv = []string{job.Shell(p.sb), "-c", params.Command}
	}
	for _, v := range params.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
	}
	limit := uint64(maxOutput)
	if params.Limit != nil {
		limit = min(limit, *params.Limit)
	}
	j, err := job.Start(ctx, p.sb, cmd, int(limit))
	return &terminal{Job: j}, err
}

// showTerminal turns a tool call's reference to a terminal, which the editor
// does not know, into its output, and sends that again when it is complete.
func (p *proxy) showTerminal(sessionID, toolCallID string, item rawjson.Object) {
	id, ours := strings.CutPrefix(item.Text("terminalId"), terminalPrefix)
	if item.Text("type") != "terminal" || !ours {
		return
	}
	t, err := p.terminals.Get(id)
	if err != nil {
		fillContent(item, "(the output was released)")
		return
	}
	ended := t.Ended()
	text, _ := t.Output(false)
	if fillContent(item, text); ended {
		return
	}
	t.shown.Do(func() {
		go func() {
			defer panics.Recover(p.sb.ReportPanic)
			<-t.Done()
			// Not before the update that is being passed on, which it replaces.
			p.passing.Lock()
			defer p.passing.Unlock()
			text, _ := t.Output(false)
			notify(p.editor.Sender, sessionID, update{Kind: "tool_call_update", ToolCallID: toolCallID, Content: rawjson.Encode([]rawjson.Object{fillContent(rawjson.Object{}, text)})})
		}()
	})
}

func fillContent(item rawjson.Object, text string) rawjson.Object {
	clear(item)
	item["type"], item["content"] = rawjson.Encode("content"), rawjson.Encode(preformatted(text))
	return item
}
