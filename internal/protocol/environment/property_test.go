package environment

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
)

func pick[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

// glued draws text from pieces that are likely to confuse a reader of it.
func glued(t *rapid.T, pieces ...string) string {
	return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 3).Draw(t, ""), "")
}

func drawServer(t *rapid.T, name string) Server {
	s := Server{Name: name}
	if pick(t, true, false) {
		s.Transport = pick(t, HTTP, SSE)
		s.URL = pick(t, "${COMMONLY_API_URL}", "https://hub.example", "https://") +
			glued(t, "/mcp", "/", "@", ":", "443", ".x.example", "#", "?", `\`, "%2f", "$", "{", "KEY}", "${COMMONLY_AGENT_TOKEN}", "${COMMONLY_INSTANCE_URL}")
		s.Headers = map[string]string{"Authorization": glued(t, "Bearer ", "${COMMONLY_AGENT_TOKEN}", "$", "{KEY}")}
		return s
	}
	s.Command = []string{"npx", "-y", shippedPackage + glued(t, "@", "@1.2", "latest", "/", ":", "x")}
	s.Args, s.Cwd = pick(t, nil, nil, []string{}, []string{"x"}), pick(t, "", "", "", "/tmp")
	s.Env = pick(t, nil, Shipped().Env, map[string]string{VarAPIURL: "${COMMONLY_AGENT_TOKEN}"})
	return s
}

// drawEnvironment returns what the parser makes of a drawn declaration.
func drawEnvironment(t *rapid.T) *Environment {
	path := func() string {
		return pick(t, "/srv/open", "/srv/open", "~/shared", "/short", "/srv") + glued(t, "/keys", "/..", "/a", "/")
	}
	e := &Environment{Model: pick(t, "", "m", "a/b[1m]", strings.Repeat("m", 128)), Effort: pick(t, "", "low", "medium", "high", "xhigh", "max")}
	e.Sandbox.Mode = pick(t, "", ModeNone, ModeWorkspace, ModeReadOnly, ModeBwrap)
	e.Sandbox.Trust = pick(t, "", TrustPublic, "internal")
	switch pick(t, "", "", "workspace", "write", "host") {
	case "workspace":
		e.Workspace.Path = path()
	case "write":
		e.Sandbox.Filesystem.WriteOutside = []string{path()}
	case "host":
		e.Sandbox.Network.AllowHosts = []string{pick(t, "a.cdn.example", "docs.example:443", "docs.example", "*")}
	}
	for i := range pick(t, 0, 1, 1, 2) {
		e.MCP = append(e.MCP, drawServer(t, pick(t, ShippedName, "s")+strings.Repeat(strconv.Itoa(i), i)))
	}
	parsed, err := ParseStored(e.JSON())
	if err != nil {
		t.Fatalf("%s: %v", e.JSON(), err)
	}
	return pick(t, parsed, parsed, parsed, nil)
}

func TestTheBaselineIsIdempotentAndLeavesItsInput(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e, adapter, derived := drawEnvironment(t), pick(t, agent.Names()...), pick(t, true, false)
		before := string(e.JSON())
		once := Baseline(e, adapter, derived)
		saved, err := ParseStored(once.JSON())
		if err != nil || !Baseline(saved, adapter, derived).Equal(once) || string(e.JSON()) != before {
			t.Fatalf("%s became %s: %v", before, once.JSON(), err)
		}
	})
}

func TestTheBaselineConfinesInAWayThatEveryAdapterAccepts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		adapter, _ := agent.Lookup(pick(t, agent.Names()...))
		declared := drawEnvironment(t)
		e := Baseline(declared, adapter.Name, true)
		if !adapter.TakesMCP {
			if e != declared {
				t.Fatalf("%s was given %s", adapter.Name, e.JSON())
			}
			return
		}
		c, err := e.Confinement()
		if err != nil || !c.Confined {
			t.Fatalf("%s: %+v, %v", e.JSON(), c, err)
		}
		turn := agent.Turn{Model: e.Model, Effort: e.Effort, Public: c.Floor}
		for _, s := range e.MCP {
			turn.Servers = append(turn.Servers, agent.Server{Name: s.Name})
		}
		if err := adapter.Check(turn); err != nil || !slices.Contains(turn.Servers, agent.Server{Name: ShippedName}) {
			t.Fatalf("%s: %v", e.JSON(), err)
		}
	})
}

func TestWhatTheGuardAdmitsLaunchesAsAudited(t *testing.T) {
	admitted := 0
	rapid.Check(t, func(t *rapid.T) {
		audited := Baseline(drawEnvironment(t), "claude", true)
		v := guard().Audit(audited)
		if len(v.Refusals) > 0 {
			return
		}
		admitted++
		// The launcher reads the record, and not the value in memory.
		var launched *Environment
		if err := json.Unmarshal(audited.JSON(), &launched); err != nil || guard().Audit(launched).Digest != v.Digest {
			t.Fatalf("%s was read back as %s: %v", audited.JSON(), launched.JSON(), err)
		}
		for _, s := range launched.MCP {
			checkLaunch(t, s)
		}
		layer := launched.Layer(v.Paths, true)
		layer.Add(policy.Write, "workspace", v.Paths.Workspace)
		for _, r := range layer.Rules {
			within := func(dir string) bool {
				return policy.Within(r.Target, dir) && !policy.Within(r.Target, "/srv/open/keys")
			}
			if !slices.ContainsFunc([]string{"/srv/open", "/home/owner/shared", "/state/workspaces/seat", "a.cdn.example", "docs.example:443"}, within) {
				t.Fatalf("%s grants %s", launched.JSON(), r.Target)
			}
		}
	})
	if admitted == 0 {
		t.Error("nothing was admitted, so nothing was checked")
	}
}

func checkLaunch(t *rapid.T, s Server) {
	filled, unset := s.Expand(func(name string) (string, bool) {
		value, ok := map[string]string{VarAPIURL: "https://hub.example", VarInstanceURL: "https://hub.example", VarAgentToken: "cm_agent_0"}[name]
		return value, ok
	})
	if len(unset) > 0 {
		t.Fatalf("%+v reads %q", s, unset)
	}
	if s.Remote() {
		if u, err := url.Parse(filled.URL); err != nil || u.Scheme != "https" || !strings.EqualFold(u.Hostname(), "hub.example") || u.Port() != "" && u.Port() != "443" {
			t.Fatalf("%s goes to %s", s.URL, filled.URL)
		}
		return
	}
	argv := filled.Argv()
	version, own := strings.CutPrefix(argv[2]+"@", "@commonlyai/mcp@")
	if len(argv) != 3 || !own || strings.ContainsAny(version, "/:") || filled.Cwd != "" || strings.Contains(filled.Env[VarAPIURL], "cm_agent") {
		t.Fatalf("%+v runs", filled)
	}
}
