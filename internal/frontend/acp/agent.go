package acp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox/filetool"
	"github.com/usher/usher/internal/sys/rawjson"
)

// maxFile is the largest file that fs/read_text_file takes in.
const maxFile = 8 << 20

func (p *proxy) fromAgent(ctx context.Context, m rpc.Message) {
	family, _, _ := strings.Cut(strings.ToLower(strings.TrimLeft(m.Method, "_")), "/")
	switch {
	case m.Method == "":
		p.passAnswer(m)
		return
	case family == "fs" || family == "terminal":
		p.calls.Go(ctx, m, func(call context.Context) (any, error) {
			result, err := p.serve(ctx, call, m)
			return result, protocolError(err)
		})
		return
	case family == "mcp" || family == "proxy":
		p.agent.Fail(m.ID, rpc.Errorf(rpc.CodeUnknownMethod, "usher does not pass on %.100q: the editor would run it outside the sandbox", m.Method))
		return
	case m.Method == "$/cancel_request" && p.calls.Cancel(rawjson.AsObject(m.Params)["requestId"]):
		return
	case m.Method == "session/update":
		p.passing.Lock()
		defer p.passing.Unlock()
		m.Params = p.examineUpdate(m.Params)
	}
	if err := p.agentAsked.ask(question{ID: m.ID}); err != nil {
		p.agent.Fail(m.ID, err)
		return
	}
	p.editor.Send(m)
}

func protocolError(err error) error {
	if err == nil {
		return nil
	}
	// An agent takes a missing file for one that it may create.
	if failed := new(filetool.Error); errors.As(err, &failed) && failed.Missing && !failed.Denied() {
		return rpc.AsError(err, codeNotFound)
	}
	return rpc.AsError(err, rpc.CodeInternal)
}

func (p *proxy) passAnswer(m rpc.Message) {
	asked, found := p.editorAsked.answer(m.ID)
	if !found {
		if m.Error != nil {
			p.log.Printf("the agent reports: %.500q", m.Error.Message)
		}
		return
	}
	m.ID = asked.ID
	var change func(rawjson.Object)
	var announce string
	switch {
	case m.Error != nil:
		m.Result = nil
	case asked.method == "initialize":
		change = p.negotiated
	case asked.method == "session/list":
		change = func(result rawjson.Object) { result.Filter("sessions", p.admitListed) }
	case opensSession(asked.method):
		change = func(result rawjson.Object) {
			announce = p.opened(cmp.Or(result.Text("sessionId"), asked.session), result)
		}
	}
	if change != nil {
		result := rawjson.AsObject(m.Result)
		change(result)
		m.Result = rawjson.Encode(result)
	}
	p.editor.Send(m)
	if announce != "" {
		notify(p.editor.Sender, announce, update{Kind: commandsUpdate, Commands: p.withCommands(nil)})
	}
}

// negotiated notes what the agent can do, and corrects what it offers.
func (p *proxy) negotiated(result rawjson.Object) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.version = rawjson.Get[int](result, "protocolVersion")
	path := []string{"agentCapabilities", "sessionCapabilities"}
	if p.version >= 2 {
		path = []string{"capabilities", "session"}
	}
	// Even an agent that is not told of more directories can use them.
	result.Edit(func(session rawjson.Object) {
		if p.takesDirs = session.Has("additionalDirectories"); !p.takesDirs {
			session["additionalDirectories"] = rawjson.Encode(rawjson.Object{})
		}
	}, path...)
	// For other logins the editor starts a program outside, with a command or
	// variables of the agent's choosing.
	result.Filter("authMethods", func(method rawjson.Object) bool {
		byAgent := !method.Has("type") || method.Text("type") == "agent"
		return byAgent && !rawjson.AsObject(method["_meta"]).Has("terminal-auth")
	})
}

// admitListed keeps the agent from choosing its own grants: an editor opens a
// listed session with the directories that the list gave.
func (p *proxy) admitListed(listed rawjson.Object) bool {
	if listed.Has("additionalDirectories") {
		dirs := append([]string{}, rawjson.Get[[]string](listed, "additionalDirectories")...)
		listed["additionalDirectories"] = rawjson.Encode(slices.DeleteFunc(dirs, func(dir string) bool { return !p.within(dir) }))
	}
	return p.within(listed.Text("cwd"))
}

type fileParams struct {
	Path    string  `json:"path"`
	Content *string `json:"content,omitempty"`
	Line    int     `json:"line"`
	Limit   *int    `json:"limit"`
}

type fileResult struct {
	Content string `json:"content"`
}

// serve answers, inside the sandbox, what the agent meant for the editor.
// Terminals last as long as the first context, and requests as the second.
func (p *proxy) serve(lifetime, ctx context.Context, m rpc.Message) (any, error) {
	if m.Method != "fs/read_text_file" && m.Method != "fs/write_text_file" {
		return p.serveTerminal(lifetime, ctx, m)
	}
	var params fileParams
	switch err := rpc.Decode(m.Params, &params); {
	case err != nil:
		return nil, err
	case !filepath.IsAbs(params.Path):
		return nil, rpc.Errorf(rpc.CodeInvalidParams, "path must be absolute")
	case m.Method == "fs/read_text_file":
		content, err := filetool.ReadFile(ctx, p.sb, params.Path, maxFile)
		if err == nil && !utf8.Valid(content) {
			// Writing back what a lossy reading gave would damage the file.
			err = fmt.Errorf("cannot read %s: it is not UTF-8 text", params.Path)
		}
		return fileResult{someLines(string(content), params.Line, params.Limit)}, err
	case params.Content == nil:
		return nil, rpc.Errorf(rpc.CodeInvalidParams, "content is required")
	}
	_, err := filetool.WriteFile(ctx, p.sb, params.Path, []byte(*params.Content))
	return rawjson.Object{}, err
}

func someLines(text string, first int, limit *int) string {
	var kept strings.Builder
	n := 0
	for line := range strings.Lines(text) {
		if n++; n >= first && (limit == nil || n-max(first, 1) < *limit) {
			kept.WriteString(line)
		}
	}
	return kept.String()
}
