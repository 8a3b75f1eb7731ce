package egress

import (
	"net/http"
	"testing"

	"github.com/usher/usher/internal/policy"
)

func TestAnImportedDenyStopsCommandsAndSparesTheModel(t *testing.T) {
	f, addr := provider(t, hello)
	imported := policy.Layer{Origin: policy.User, Rules: []policy.Rule{
		{Kind: policy.DenyHost, Target: "localhost", Imported: true}, {Kind: policy.DenyHost, Target: "*", Imported: true},
		{Kind: policy.Host, Target: "localhost"}, {Kind: policy.Secret, Target: "forge.example:443"},
	}}
	agent := policy.Layer{Origin: policy.Builtin, Rules: []policy.Rule{{Kind: policy.Secret, Target: "model.example:443"}}}
	pol := must(policy.Resolve(policy.Frame{}, imported, agent))
	f.policy.Store(pol)
	equal(t, callRoute(t, addr, "POST /v1/messages", "X-Api-Key", standIn).status, http.StatusOK)
	for host, want := range map[string]bool{"localhost": false, "forge.example": false, "model.example": true} {
		equal(t, pol.CanConnect(host, 443).Allowed, want)
	}

	imported.Add(policy.DenyHost, "own", "localhost", "model.example")
	f.policy.Store(must(policy.Resolve(policy.Frame{}, imported, agent)))
	f.Recheck()
	equal(t, callRoute(t, addr, "POST /v1/messages", "X-Api-Key", standIn).status, http.StatusForbidden)
	equal(t, f.policy.Load().CanConnect("model.example", 443).Allowed, false)
}
