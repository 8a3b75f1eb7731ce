package acp

import (
	"encoding/json"
	"testing"

	"github.com/usher/usher/internal/sys/rawjson"
)

func FuzzAgentMessages(f *testing.F) {
	for _, seed := range []string{
		`null`, `{"update":null,"authMethods":[null],"agentCapabilities":null}`, `{"protocolVersion":2,"capabilities":{"session":[]}}`,
		`{"update":{"sessionUpdate":"available_commands_update","availableCommands":[null,{"name":"add-dir /"}]}}`,
		`{"update":{"sessionUpdate":"tool_call","content":[null,{"type":"terminal","terminalId":"usher-x"}]}}`,
		`{"prompt":[null,{"type":"resource_link","uri":"file:"}],"clientCapabilities":{"auth":7}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, raw []byte) {
		if !json.Valid(raw) {
			return // the connection refuses it
		}
		p := &proxy{sessions: make(map[string]session)}
		o := rawjson.AsObject(raw)
		p.negotiated(o)
		p.opened("s", o)
		withoutTerminalLogin(o)
		typed(rawjson.Get[[]block](o, "prompt"))
		for _, out := range [][]byte{rawjson.Encode(o), p.examineUpdate(raw)} {
			if !json.Valid(out) {
				t.Errorf("%s became %q", raw, out)
			}
		}
	})
}
