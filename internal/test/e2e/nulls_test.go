//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

// A decoder leaves a pointer or a map nil for null, where code expects a value.
func TestNullMembersMeetNoBug(t *testing.T) {
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientInfo":null,"io.modelcontextprotocol/clientCapabilities":`
	shapes := []string{
		`null`, `[null]`, `{}`, `{"_meta":null}`, `{` + meta + `null}}`, `{` + meta + `{}},"notifications":null}`,
		`{"name":"Read","arguments":null}`, `{"name":"Grep","arguments":{"pattern":null}}`, `{"argv":[null],"env":null}`, `{"id":null}`,
		`{"capabilities":null,"clientInfo":null,"ref":null,"argument":null,"requestId":null}`,
	}
	for frontEnd, methods := range map[string]string{
		"mcp": "server/discover initialize notifications/initialized ping tools/list tools/call prompts/list prompts/get resources/list " +
			"resources/read resources/templates/list resources/subscribe resources/unsubscribe completion/complete logging/setLevel " +
			"subscriptions/listen notifications/cancelled notifications/progress notifications/roots/list_changed",
		"serve": "initialize policy/why dirs/add dirs/remove hosts/add hosts/remove fs/read fs/write command/run command/start " +
			"command/input command/signal $/cancelRequest",
	} {
		t.Run(frontEnd, func(t *testing.T) {
			t.Parallel()
			w := kit.NewWorld(t, kit.Self())
			c := client.Start(t, w.Command(frontEnd))
			for method := range strings.FieldsSeq(methods) {
				for i, params := range shapes {
					id := fmt.Sprint(method, i)
					c.Line(fmt.Sprintf(`{"jsonrpc":"2.0","method":%q,"params":%s}`, method, params))
					c.Line(fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":%q,"params":%s}`, id, method, params))
					if answer := c.Await("id", id); strings.Contains(string(answer), "a bug in usher") {
						t.Errorf("%s with %s: %s", method, params, answer)
					}
				}
			}
		})
	}
}
