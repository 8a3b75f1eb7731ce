package acp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

func TestTheOfficialClientDrivesARealAgent(t *testing.T) {
	node, sdk := agents.Tool(t, "node"), agents.Package(t, "@agentclientprotocol/sdk")
	if !agents.Isolate(t) {
		return
	}
	editor, err := os.ReadFile("testdata/editor.mjs")
	if err != nil {
		t.Fatal(err)
	}
	for _, version := range []string{"1", "2"} {
		w := kit.NewWorld(t, kit.Ordinary())
		m := model.Start(t,
			model.Shell("touch inside "+w.Outside+"/refused"), model.Text("first turn over"),
			model.Tool("Write", fmt.Sprintf(`{"file_path":%q,"content":"text"}`, w.Outside+"/granted")), model.Text("second turn over"))
		w.Vars = append(m.Env("made-up-key"), agents.Path())
		prompts, _ := json.Marshal([]string{"try", "/add-dir " + w.Outside, "again"})
		r := w.Finish(w.Program(node, w.Write(w.Home+"/editor.mjs", string(editor)), sdk+"/dist/v"+version+"/stable/acp.js", string(prompts),
			kit.Binary(t), "acp", "--", "claude-agent-acp"))
		for _, want := range []string{`"version":` + version, `"name":"add-dir"`, "first turn over", "Added " + w.Outside, "second turn over"} {
			if r.Code != 0 || !strings.Contains(r.Stdout, want) {
				t.Fatalf("version %s: want status 0 and %s: %+v", version, want, r)
			}
		}
		if !w.Exists("inside") || w.Exists(w.Outside, "refused") || w.Read(w.Outside, "granted") != "text" {
			t.Errorf("version %s: the tools gave %q", version, m.Last().Results)
		}
		if strings.Contains(m.Last().Body, "/add-dir "+w.Outside) {
			t.Errorf("version %s: the model saw the command", version)
		}
	}
}
