package mcpgateway

import (
	"testing"

	"github.com/usher/usher/internal/policy"
)

func TestAServerGetsWhatItsEntryNamesOrIsToldWhyNot(t *testing.T) {
	s := newTestScope(t)
	s.rules = []policy.Rule{{Kind: policy.DenyHost, Target: "localhost", Imported: true}}
	write(t, s.workspace+"/server.js", "")
	write(t, s.dirs.Home+"/.claude.json", `{"mcpServers": {
		"git": {"command": "uvx", "args": ["--from", "git+https://code.example/x@v1", "x"]},
		"named": {"command": "uvx", "args": ["x @ git+https://code.example/x"]},
		"local": {"command": "bridge", "args": ["http://localhost:8123/mcp"]},
		"path": {"command": "node", "args": ["server.js"], "env": {"AUTH_TOKEN_PATH": "/srv/token"}},
		"keyed": {"command": "node", "args": ["server.js"], "env": {"AUTH_TOKEN": "`+secret+`"}}}}`)
	c := findConfigured(s, "claude")
	wantShown(t, c, "git enforced: ", "named enforced: ", "local enforced: ", "path enforced: runs node", "keyed ignored: server.js, which the agent can write")
	for i, want := range []string{"code.example:443", "code.example:443", "forward:8123"} {
		if needs := s.needs(c.entries[i]); len(needs) != 1 || needs[0].Target != want {
			t.Errorf("%s needs %v, want %s", c.entries[i].Name, needs, want)
		}
	}
}
