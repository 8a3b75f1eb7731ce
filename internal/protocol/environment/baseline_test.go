package environment

import (
	"slices"
	"strings"
	"testing"
)

const shippedJSON = `{"name": "commonly", "transport": "stdio", "command": ["npx", "-y", "@commonlyai/mcp@latest"],
	"env": {"COMMONLY_API_URL": "${COMMONLY_API_URL}", "COMMONLY_AGENT_TOKEN": "${COMMONLY_AGENT_TOKEN}"}}`

func TestASeatWithNoEnvironmentIsBornWithToolsAndConfined(t *testing.T) {
	for _, adapter := range []string{"claude", "codex", "pi"} {
		wantJSON(t, Baseline(nil, adapter, true), `{"sandbox": {"trust": "public"}, "mcp": [`+shippedJSON+`]}`)
	}
	if e := Baseline(nil, "stub", true); e != nil {
		t.Errorf("the stub was given %s", e.JSON())
	}
}

func TestTheShippedEntryIsAddedByName(t *testing.T) {
	const broker = `{"name": "commonly-grant-broker", "transport": "http", "url": "${COMMONLY_API_URL}/api/mcp/grants/g"}`
	wantJSON(t, Baseline(stored(t, `{"mcp": [`+broker+`]}`), "claude", false), `{"mcp": [`+broker+`,`+shippedJSON+`]}`)
	const own = `{"mcp": [{"name": "commonly", "command": ["node", "/opt/fork.js"]}]}`
	wantJSON(t, Baseline(stored(t, own), "claude", false), own)
}

func TestOnlyADerivedSandboxIsCompleted(t *testing.T) {
	for declared, want := range map[string]string{
		`{}`:                                   `{"trust": "public"}`,
		`{"mode": "none"}`:                     `{"trust": "public"}`,
		`{"mode": "none", "trust": "public"}`:  `{"trust": "public"}`,
		`{"trust": "internal"}`:                `{"trust": "public"}`,
		`{"mode": "workspace"}`:                `{"mode": "workspace"}`,
		`{"mode": "bwrap", "trust": "public"}`: `{"mode": "bwrap", "trust": "public"}`,
		`{"mode": "none", "network": {"allow-hosts": ["a.example"]}, "quota": 1}`: `{"trust": "public", "network": {"allow-hosts": ["a.example"]}, "quota": 1}`,
	} {
		wrap := func(sandbox string) string { return `{"sandbox": ` + sandbox + `, "mcp": [` + shippedJSON + `]}` }
		wantJSON(t, Baseline(stored(t, wrap(declared)), "pi", true), wrap(want))
		wantJSON(t, Baseline(stored(t, wrap(declared)), "pi", false), wrap(declared))
	}
}

func TestConfinementIsEnforcedOrRefused(t *testing.T) {
	for sandbox, want := range map[string]Confinement{
		`{}`:                    {},
		`{"mode": "none"}`:      {},
		`{"trust": "public"}`:   {Confined: true, Floor: true, Access: ModeWorkspace},
		`{"mode": "workspace"}`: {Confined: true, Access: ModeWorkspace},
		`{"mode": "read-only", "trust": "public"}`: {Confined: true, Floor: true, Access: ModeReadOnly},
		`{"mode": "bwrap"}`:                        {Confined: true, Access: ModeWorkspace, Backend: "bwrap"},
	} {
		if got, err := stored(t, `{"sandbox": `+sandbox+`}`).Confinement(); got != want || err != nil {
			t.Errorf("%s: got %+v, %v", sandbox, got, err)
		}
	}
	for sandbox, want := range map[string]string{
		`{"mode": "none", "trust": "public"}`:   "remove the mode",
		`{"mode": "none", "trust": "internal"}`: "remove the mode",
		`{"mode": "firejail"}`:                  "does not implement",
		`{"network": {"policy": "restricted"}}`: "only in a jail",
	} {
		if _, err := stored(t, `{"sandbox": `+sandbox+`}`).Confinement(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", sandbox, err, want)
		}
	}
	if e, err := Parse([]byte("sandbox: {mode: container}")); err != nil || len(e.Warnings) != 1 {
		t.Errorf("a mode that cannot start gives no warning: %v", err)
	}
}

func TestModelAndEffortAreData(t *testing.T) {
	e, err := stored(t, `{"model": "old", "effort": "low"}`).WithModel("vendor/new[1m]", "")
	if err != nil {
		t.Fatal(err)
	}
	wantJSON(t, e, `{"model": "vendor/new[1m]", "effort": "low"}`)
	if _, err := e.WithModel("--settings=x", "high\nx = 1"); len(Malformed(err)) != 2 {
		t.Errorf("got %v", err)
	}
	if e, _ := (*Environment)(nil).WithModel("", ""); e != nil {
		t.Error("an environment was invented")
	}
}

func TestExpandFillsEachValueOnce(t *testing.T) {
	s := Server{Command: []string{"${A}"}, Args: []string{"${B:-b}/${EMPTY:-e}", "$A ${open"}, Env: map[string]string{"K": "${C}${EMPTY}"}}
	filled, unset := s.Expand(func(name string) (string, bool) {
		value, ok := map[string]string{"A": "${C}", "EMPTY": ""}[name]
		return value, ok
	})
	if !slices.Equal(filled.Argv(), []string{"${C}", "b/e", "$A ${open"}) || !slices.Equal(unset, []string{"C"}) || s.Command[0] != "${A}" {
		t.Errorf("got %q, unset %q, from %q", filled.Argv(), unset, s.Argv())
	}
}
