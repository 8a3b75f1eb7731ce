package daemon_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/usher/usher/internal/test/kit/instance"
)

func TestWhatRowsMakeOfARecord(t *testing.T) {
	t.Parallel()
	const (
		own      = `"mcp":[` + foreign + `,` + shipped + `]`
		provider = `"provider":{"id":"own","baseURL":"https://models.example.com","keyFile":"/keys/own"}`
	)
	for name, c := range map[string]struct {
		adapter, environment string // of the operator's record, if there is one
		rows                 []string
		want                 string
	}{
		"a new seat is born with tools and confined": {rows: []string{`{}`}, want: public + "," + tools},
		"so is one for codex":                        {rows: []string{`{"runtime":{"adapter":"codex"}}`}, want: public + "," + tools},
		"so is one for pi":                           {rows: []string{`{"runtime":{"adapter":"pi"}}`}, want: public + "," + tools},
		"nothing is invented for the stub":           {rows: []string{stub}},
		"the tools come after a grant broker":        {rows: []string{declares(`"mcp":[` + broker + `]`)}, want: public + `,"mcp":[` + broker + "," + shipped + `]`},
		"a declared entry for the tools stays": {
			rows: []string{declares(`"mcp":[{"name":"commonly","command":["npx","-y","@commonlyai/mcp@1.2.3"]}]`)},
			want: public + `,"mcp":[{"name":"commonly","command":["npx","-y","@commonlyai/mcp@1.2.3"]}]`,
		},
		"mode none is replaced and other keys survive": {
			rows: []string{declares(`"sandbox":{"mode":"none","network":{"policy":"restricted"}}`)},
			want: `"sandbox":{"trust":"public","network":{"policy":"restricted"}},` + tools,
		},
		"a declared mode is left alone":    {rows: []string{declares(shell)}, want: shell + "," + tools},
		"a model edit brings the baseline": {adapter: "claude", rows: []string{`{"runtime":{"model":"m","effort":"low"}}`}, want: `"model":"m","effort":"low",` + public + "," + tools},
		"an adapter change brings it too":  {adapter: "stub", rows: []string{`{"runtime":{"adapter":"codex"}}`}, want: public + "," + tools},
		"the operator's choice of no sandbox stays": {
			adapter: "claude", environment: `{"model":"old"}`, rows: []string{`{}`, `{"runtime":{"adapter":"codex","model":"m"}}`}, want: `"model":"m",` + tools,
		},
		"a model strips nothing": {
			adapter: "claude", environment: "{" + shell + "," + own + "}", rows: []string{`{}`, `{"runtime":{"model":"m"}}`, declares(`"model":"n"`)},
			want: `"model":"n",` + shell + "," + own,
		},
		"a declaration replaces the operator's, for good": {
			adapter: "claude", environment: "{" + own + "}", rows: []string{declares(`"mcp":[]`), `{}`}, want: public + "," + tools,
		},
		"a server can take back what it declared": {rows: []string{declares(shell), declares(`"model":"m"`)}, want: `"model":"m",` + public + "," + tools},
		"the declaration's model beats the runtime's": {
			rows: []string{`{"runtime":{"model":"r","effort":"low"},"environment":{"model":"e"}}`}, want: `"model":"e","effort":"low",` + public + "," + tools,
		},
		"leaving the stub confines the operator's environment": {
			adapter: "stub", environment: `{"model":"m"}`, rows: []string{`{"runtime":{"adapter":"claude"}}`}, want: `"model":"m",` + public + "," + tools,
		},
		"what was declared for the stub is confined later": {
			rows: []string{`{"runtime":{"adapter":"stub"},"environment":{"sandbox":{"mode":"none"}}}`, `{"runtime":{"adapter":"claude"}}`}, want: public + "," + tools,
		},
		"the operator's provider outlives a declaration": {
			adapter: "pi", environment: `{"model":"m",` + provider + `}`, rows: []string{declares(shell)}, want: `"model":"m",` + shell + "," + tools + "," + provider,
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Install("pi", "#!/bin/sh\n")
			if c.adapter != "" {
				m.Seat("alpha", c.adapter, c.environment)
			}
			for _, row := range c.rows {
				if status := m.apply(row); status.Troubled() {
					t.Fatalf("%s: %s", row, status.LastError)
				}
			}
			m.wantEnvironment(c.want)
			stamp := m.site().Stamp("alpha")
			if m.apply(c.rows[len(c.rows)-1]); m.site().Stamp("alpha") != stamp || m.Server.Agent("alpha").Mints != 1 {
				t.Errorf("a second pass wrote the record, or a token was rotated: %+v", m.Server.Agent("alpha"))
			}
		})
	}
}

func TestHealingChangesOnlyTheEnvironmentAndTheTime(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Seat("alpha", "claude", "")
	m.Save("tokens/alpha.json", strings.Replace(m.Record("alpha"), "{", `{"later":[1,{"a":null}],`, 1))
	fields := func() (all map[string]any) {
		if err := json.Unmarshal([]byte(m.Record("alpha")), &all); err != nil {
			t.Fatal(err)
		}
		return all
	}
	want := fields()
	m.apply(`{}`)
	m.wantEnvironment(public + "," + tools)
	got := fields()
	want["environment"], want["savedAt"] = got["environment"], got["savedAt"]
	if diff := cmp.Diff(want, got); diff != "" || got["savedAt"] == nil {
		t.Error(diff, got)
	}
}

func TestAHandConfinedRecordStaysByteForByte(t *testing.T) {
	m := newMachine(t, instance.New)
	const keys = `"sandbox": {"trust": "public", "mode": "read-only"},   ` + tools
	m.Seat("alpha", "claude", "{"+keys+"}")
	before := m.Record("alpha")
	for _, row := range []string{`{}`, `{"runtime":{"adapter":"claude"}}`, declares(keys)} {
		if m.apply(row); m.Record("alpha") != before {
			t.Errorf("after %s:\n%s", row, m.Record("alpha"))
		}
	}
}

func TestAnAdapterThatIsNotInstalledChangesNothingAndGetsNoToken(t *testing.T) {
	m := newMachine(t, instance.New)
	const missing = `{"runtime":{"adapter":"pi","model":"m"},"reconnectRequestedAt":"2026-01-02T03:04:05Z"}`
	wantText(t, m.apply(missing).LastError, "pi is not on PATH")
	if m.Record("alpha") != "" || m.Server.Agent("alpha").Mints != 0 {
		t.Fatal("a seat was made")
	}
	m.apply(`{"runtime":{"adapter":"codex"}}`)
	before := m.Record("alpha")
	if m.apply(missing); m.Record("alpha") != before || m.Server.Agent("alpha").Mints != 1 || m.load().Adapter != "codex" {
		t.Errorf("the seat changed:\n%s", m.Record("alpha"))
	}
}

func TestAReconnectRotatesTheTokenOnce(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Install(m.Server.Pod, "alpha") // so that the first mint finds a token
	for i, c := range []struct {
		at    string
		mints int
	}{{"01", 2}, {"01", 2}, {"02", 3}, {"02", 3}} {
		m.apply(`{"reconnectRequestedAt":"2026-01-` + c.at + `T00:00:00.000Z"}`)
		if a := m.Server.Agent("alpha"); a.Mints != c.mints || m.load().Token != a.Token {
			t.Errorf("step %d: %+v", i, a)
		}
	}
}

// A seat may be unconfined only while it has what its operator wrote for an
// agent, with at most the model changed.
func TestNoSequenceOfRowsUnconfinesASeat(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Install("pi", "#!/bin/sh\n")
	m.Save("settings.json", fmt.Sprintf(`{"sandbox":{"enabled":false},"daemon":{"allow":{"directories":[%q]}}}`, m.Outside))
	object := func(t *rapid.T, choices ...[]string) string {
		var keys []string
		for _, choice := range choices {
			if key := rapid.SampledFrom(append(choice, "")).Draw(t, "key"); key != "" {
				keys = append(keys, key)
			}
		}
		return "{" + strings.Join(keys, ",") + "}"
	}
	declaration := func(t *rapid.T) string {
		box := object(t,
			[]string{`"mode":"none"`, `"mode":"workspace"`, `"mode":"read-only"`, `"mode":"firejail"`, `"mode":""`, `"mode":null`, `"Mode":"none"`},
			[]string{`"trust":"public"`, `"trust":"internal"`, `"trust":"workspace"`, `"trust":"none"`, ""},
			[]string{`"enabled":false`, fmt.Sprintf(`"filesystem":{"write-outside":[%q]}`, m.Outside), "", ""})
		return object(t, []string{`"sandbox":` + box, `"sandbox":` + box, `"sandbox":null`}, []string{`"model":"m"`}, []string{tools, `"mcp":[` + foreign + `]`, `"mcp":[]`})
	}
	adapters := []string{"claude", "codex", "pi", "stub"}
	rapid.Check(t, func(t *rapid.T) {
		for _, dir := range []string{"tokens", "seats"} {
			if err := os.RemoveAll(m.Path(dir)); err != nil {
				t.Fatal(err)
			}
		}
		chosen := false
		if rapid.Bool().Draw(t, "has a record") {
			adapter := rapid.SampledFrom(adapters).Draw(t, "adapter")
			own := rapid.SampledFrom([]string{"", "{" + public + "}", "{" + shell + "}", `{"effort":"low"}`, `{"sandbox":{"mode":"none"}}`}).Draw(t, "own")
			m.Seat("alpha", adapter, own)
			chosen = strings.Contains(own, "low") || strings.Contains(own, "none")
		}
		for range rapid.IntRange(1, 5).Draw(t, "rows") {
			runtime := object(t, []string{`"adapter":"` + rapid.SampledFrom(adapters).Draw(t, "adapter") + `"`}, []string{`"model":"n"`})
			before, _ := m.site().Load("alpha")
			m.apply(object(t, []string{`"runtime":` + runtime}, []string{`"environment":` + declaration(t), `"environment":null`}))
			s, err := m.site().Load("alpha")
			if err != nil {
				continue
			}
			options, err := m.site().Sandbox(t.Context(), "alpha")
			if err == nil && options.Unconfined {
				kept := before != nil && (before.Adapter != "stub" || s.Adapter == "stub") && cmp.Equal(before.Environment.Sandbox, s.Environment.Sandbox)
				if !chosen || !kept || len(s.Environment.MCP) > 1 {
					t.Fatalf("unconfined:\n%s", m.Record("alpha"))
				}
			} else {
				chosen = false
			}
		}
	})
}
