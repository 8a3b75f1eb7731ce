package acp

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/rawjson"
)

// fromEditor waits for neither side to read, as the next message may be a revoke.
func (p *proxy) fromEditor(ctx context.Context, m rpc.Message) {
	if m.Method == "" {
		if p.takePermission(ctx, m) {
			return
		}
		if asked, found := p.agentAsked.answer(m.ID); found {
			m.ID = asked.ID
			p.agent.Queued.Send(m)
		}
		return
	}
	params := rawjson.AsObject(m.Params)
	var err error
	switch {
	case m.Method == "initialize":
		withoutTerminalLogin(params)
		m.Params = rawjson.Encode(params)
	case opensSession(m.Method):
		err = p.prepareSession(ctx, params)
		m.Params = rawjson.Encode(params)
	case m.Method == "session/prompt" && p.runCommand(ctx, m.ID, params):
		return
	case m.Method == "session/prompt":
		p.attend(params.Text("sessionId"))
	}
	if err == nil {
		err = p.editorAsked.ask(question{m.ID, m.Method, params.Text("sessionId")})
	}
	if err != nil {
		p.editor.Queued.Fail(m.ID, rpc.AsError(err, rpc.CodeInvalidParams))
		return
	}
	p.agent.Queued.Send(m)
}

func opensSession(method string) bool {
	return slices.Contains([]string{"session/new", "session/load", "session/resume", "session/fork"}, method)
}

// withoutTerminalLogin keeps the agent from offering logins that usher would
// have to take out of its answer.
func withoutTerminalLogin(params rawjson.Object) {
	for _, name := range []string{"clientCapabilities", "capabilities"} {
		for part, capability := range map[string]string{"auth": "terminal", "_meta": "terminal-auth"} {
			if rawjson.AsObject(params[name]).Has(part) {
				params.Edit(func(o rawjson.Object) { delete(o, capability) }, name, part)
			}
		}
	}
}

// prepareSession grants the directories of a session, before the agent hears
// of it.
func (p *proxy) prepareSession(ctx context.Context, params rawjson.Object) error {
	var where struct {
		Cwd  string   `json:"cwd"`
		More []string `json:"additionalDirectories"`
	}
	if err := rpc.Decode(rawjson.Encode(params), &where); err != nil {
		return err
	}
	if err := p.grant(ctx, append([]string{where.Cwd}, where.More...)); err != nil {
		return err
	}
	p.mu.Lock()
	takesDirs := p.takesDirs
	p.mu.Unlock()
	if !takesDirs {
		delete(params, "additionalDirectories")
	}
	params.Filter("mcpServers", p.admitServer)
	return nil
}

// grant makes the directories writable in this sandbox alone, or none of them.
func (p *proxy) grant(ctx context.Context, dirs []string) error {
	var wanted []string
	for _, dir := range dirs {
		if !filepath.IsAbs(dir) {
			return fmt.Errorf("a session's directories must be absolute paths, and %q is not", dir)
		}
		d := p.decide(dir)
		switch {
		case d.Allowed && (p.within(dir) || isDir(dir)):
		case p.within(dir):
			// The agent could have made this a link to anywhere.
			return fmt.Errorf("cannot open a session in %s: %s; %s", dir, d.Reason, d.Hint)
		case !slices.Contains(wanted, dir):
			wanted = append(wanted, dir)
		}
	}
	if len(wanted) > 0 {
		outcome, err := p.sb.Change(ctx, sandbox.Change{Kind: policy.Write, Targets: wanted, Only: true})
		if err != nil {
			return err
		}
		p.log.Print(outcome)
	}
	for _, dir := range dirs {
		if !p.within(dir) {
			p.mu.Lock()
			p.named = append(p.named, filepath.Clean(dir))
			p.mu.Unlock()
		}
	}
	return nil
}

// within reports whether a path is spelt as lying in a directory that the user
// has chosen. It follows no links, as the agent can change those.
func (p *proxy) within(path string) bool {
	roots := append(p.spellings(), p.sb.Workspace())
	for _, r := range p.sb.Dirs() {
		roots = append(roots, r.Target)
	}
	return !strings.Contains(path+"/", "/../") && slices.ContainsFunc(roots, func(root string) bool {
		return policy.Within(filepath.Clean(path), root)
	})
}

// spellings returns the editor's names for the directories that are still granted.
func (p *proxy) spellings() []string {
	p.mu.Lock()
	named := slices.Clone(p.named)
	p.mu.Unlock()
	return slices.DeleteFunc(named, func(dir string) bool { return !p.decide(dir).Allowed })
}

// decide says whether a session can work in a directory as things stand.
func (p *proxy) decide(dir string) policy.Decision {
	return p.sb.WhyPath(!p.sb.Policy().Frame().ReadOnly, dir)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// admitServer passes on the MCP servers that the agent starts or dials itself,
// from inside the sandbox, and says when the policy will stop that.
func (p *proxy) admitServer(server rawjson.Object) bool {
	name := server.Text("name")
	d := policy.Decision{Allowed: true}
	switch kind := server.Text("type"); kind {
	case "", "stdio":
		if command := server.Text("command"); filepath.IsAbs(command) {
			d = p.sb.WhyPath(false, command)
		}
	case "http", "sse":
		if decided, err := p.sb.WhyNet(server.Text("url")); err == nil {
			d = decided
		}
	default:
		p.log.Printf("MCP server %q is left out: with type %q the editor would run its tools outside the sandbox", name, kind)
		return false
	}
	if !d.Allowed {
		p.log.Printf("MCP server %q is out of the agent's reach: %s; %s", name, d.Reason, d.Hint)
	}
	return true
}
