//go:build linux

package agent_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

func TestAnACPAdapterIsTreatedAsTheAgentThatItEmbeds(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "claude", kit.Ordinary())
	s.Write(".claude/settings.json", `{"sandbox":{"enabled":true}}`)
	s.model.Add(model.Shell("touch made"), model.Text("all done"))
	var stderr bytes.Buffer
	cmd := s.Command("run", "--", "claude-agent-acp")
	cmd.Stderr = &stderr
	requests, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		t.Log(stderr.String())
	}()
	replies := json.NewDecoder(stdout)
	call := func(method, params string) (session string) {
		fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`+"\n", method, params)
		for {
			var reply struct {
				Method string
				Result struct{ SessionID string }
				Error  json.RawMessage
			}
			if err := replies.Decode(&reply); err != nil || reply.Error != nil || reply.Method == "session/request_permission" {
				t.Fatalf("%s: %v %s%s", method, err, reply.Method, reply.Error)
			}
			if reply.Method == "" {
				return reply.Result.SessionID
			}
		}
	}
	call("initialize", `{"protocolVersion":1}`)
	session := call("session/new", fmt.Sprintf(`{"cwd":%q,"mcpServers":[]}`, s.Workspace))
	call("session/prompt", fmt.Sprintf(`{"sessionId":%q,"prompt":[{"type":"text","text":"go on"}]}`, session))
	if last := s.model.Last(); !s.Exists("made") || last.Key() != realKey {
		t.Errorf("the model got the key %q and the results %q", last.Key(), last.Results)
	}
}
