package mcp_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

// The set-up is the one in docs/front-ends.md.
func TestClaudeCodeUsesTheTools(t *testing.T) {
	claude := agents.Tool(t, "claude")
	if !agents.Isolate(t) {
		return
	}
	w := kit.NewWorld(t, kit.Ordinary())
	file := w.Outside + "/notes.txt"
	write := model.Tool("usher__Write", fmt.Sprintf(`{"file_path":%q,"content":"old words"}`, file))
	addDir := w.Command("add-dir", w.Outside)
	m := model.Start(t,
		write,
		write.After(func() {
			if out, err := addDir.CombinedOutput(); err != nil {
				t.Errorf("add-dir: %v: %s", err, out)
			}
		}),
		model.Tool("usher__Edit", fmt.Sprintf(`{"file_path":%q,"old_string":"old","new_string":"new"}`, file)),
		model.Tool("usher__Read", fmt.Sprintf(`{"file_path":%q}`, file)),
		model.Tool("usher__Glob", fmt.Sprintf(`{"pattern":%q}`, w.Outside+"/*")),
		model.Tool("usher__Grep", fmt.Sprintf(`{"pattern":"NEW","-i":true,"output_mode":"content","path":%q}`, w.Outside)),
		model.Tool("usher__Bash", `{"command":"echo in ${USHER_SANDBOX:+a sandbox}"}`),
		model.Tool("usher__Permissions", `{}`),
		model.Text("finished"))
	w.Vars = append(m.Env("made-up-key"), agents.Path(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
	for _, args := range [][]string{
		{"mcp", "add", "usher", "--", kit.Binary(t), "mcp"},
		{"-p", "go", "--tools", "", "--allowedTools", "mcp__usher"},
	} {
		if r := w.Finish(w.Program(claude, args...)); r.Code != 0 {
			t.Fatalf("claude %q: %+v", args, r)
		}
	}
	last := m.Last()
	for i, want := range []string{"usher add-dir " + w.Outside, "Wrote", "1 replaced", "new words", file, ":1:new words", "in a sandbox", w.Outside} {
		if i >= len(last.Results) || !strings.Contains(last.Results[i], want) {
			t.Fatalf("result %d lacks %q: %q", i, want, last.Results)
		}
	}
	if slices.Contains(last.Tools, "Bash") || w.Read(file) != "new words" {
		t.Errorf("the tools were %q, and the file holds %q", last.Tools, w.Read(file))
	}
}
