package agent

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/rawjson"
)

type claudeEvent struct {
	Type      string   `json:"type"`
	Subtype   string   `json:"subtype"`
	SessionID string   `json:"session_id"`
	Result    string   `json:"result"`
	IsError   bool     `json:"is_error"`
	Errors    []string `json:"errors"`
	Status    int      `json:"api_error_status"`
}

func readClaude(o *outcome, e claudeEvent) {
	if e.Type != "result" {
		return
	}
	*o = outcome{Answer: Answer{e.Result, e.SessionID}, done: true}
	if e.IsError { // the subtype says "success" even then
		o.failure, o.status = cmp.Or(e.Result, strings.Join(e.Errors, "; "), e.Subtype, "the turn failed"), e.Status
	}
}

func (c *claude) headless(in *Instance, t Turn, readable []string) (*Launch, error) {
	argv := slices.Concat(
		[]string{"claude", "--print", "--output-format=stream-json", "--verbose", "--strict-mcp-config", "--mcp-config=" + filepath.Join(in.dir, "mcp.json")},
		option("--model", cmp.Or(t.Model, c.settings.Text("model"))), option("--effort", t.Effort), option("--resume", t.Session),
	)
	if len(t.Skills) > 0 {
		// Its own list of skills is an attachment, and those are turned off.
		text := "Before a task that one of these skills fits, read its file:"
		for _, dir := range t.Skills {
			text += "\n- " + filepath.Join(dir, "SKILL.md")
		}
		argv = append(argv, "--append-system-prompt="+text)
	}
	// Attachments would send the model any file that the prompt names as @path.
	// Without them, MCP tools are seen only if they are not deferred.
	env := []string{"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", "ENABLE_TOOL_SEARCH=false", "CLAUDE_CODE_MAX_RETRIES=2"}
	if t.Public {
		argv = append(argv, claudeFloor(t.Servers, readable)...)
		env = append(env, "CLAUDE_CODE_DISABLE_AUTO_MEMORY=1", "CLAUDE_CODE_DISABLE_CLAUDE_MDS=1")
	} else {
		argv = append(argv, "--permission-mode=bypassPermissions", claudeOverride)
	}
	l := newLaunch(argv, preamble+t.Prompt, readClaude)
	l.Env = env
	return l, nil
}

func claudeFloor(servers []Server, readable []string) []string {
	allowed := []string{}
	for _, s := range servers {
		allowed = append(allowed, "mcp__"+s.Name+"__*")
	}
	// --restricted holds reads to the working directories, but for parts of
	// its own state, which tell of other rooms.
	deny := []string{"Read(~/" + StateDir + "/**)"}
	permissions := rawjson.Object{"allow": rawjson.Encode(allowed), "deny": rawjson.Encode(deny)}
	args := []string{
		"--restricted", "--tools=Read,Glob,Grep", "--permission-mode=dontAsk", "--disable-slash-commands",
		"--settings=" + string(rawjson.Encode(rawjson.Object{"permissions": rawjson.Encode(permissions), "disableAllHooks": rawjson.Encode(true)})),
	}
	for _, path := range readable {
		args = append(args, "--add-dir="+path)
	}
	return args
}
