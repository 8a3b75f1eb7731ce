package daemon_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/test/kit/instance"
)

func (m machine) review() seat.Proposal {
	m.t.Helper()
	review, err := daemon.Fetch(m.t.Context(), m.site(), "alpha")
	if err != nil {
		m.t.Fatal(err)
	}
	return review
}

func (m machine) approve() {
	m.t.Helper()
	if err := m.site().Approve("alpha", m.review().Digest); err != nil {
		m.t.Fatal(err)
	}
}

func TestARefusedRowMintsNothingAndKeepsTheSeat(t *testing.T) {
	t.Parallel()
	entry := func(fields string) string {
		return declares(`"model":"new","mcp":[` + broker + `,{"name":"x",` + fields + `}]`)
	}
	for name, c := range map[string]struct {
		row, names string
		approvable bool
	}{
		"a list that is none":            {declares(`"mcp":"all"`), "mcp", false},
		"a command and a url":            {entry(`"command":["a"],"url":"https://example.com"`), "both", false},
		"a variable of the operator's":   {entry(`"transport":"http","url":"${COMMONLY_API_URL}/${HOME}"`), "${HOME}", false},
		"a foreign command":              {entry(`"command":["sh","-c","true"]`), "sh -c true", true},
		"the shipped one with a setting": {entry(`"command":["npx","-y","@commonlyai/mcp"],"env":{"NODE_OPTIONS":"x"}`), "NODE_OPTIONS", true},
		"another origin":                 {entry(`"transport":"http","url":"https://example.com/mcp"`), "origin", true},
		"a path":                         {declares(`"sandbox":{"filesystem":{"read-outside":["/etc"]}}`), "/etc", true},
		"a host":                         {declares(`"sandbox":{"network":{"allow-hosts":["example.com"]}}`), "example.com", true},
		"a repository":                   {declares(`"repository":{"path":"/usr"}`), "all history", true},
		"a push rule":                    {declares(`"repository":{"path":"/usr","remote":"https://example.com/a.git","push":["a/*"]}`), "would be pushed", true},
		"a secret":                       {declares(`"secrets":["TOKEN"]`), "that secret", true},
		"a secret's value":               {declares(`"secrets":["TOKEN=x"]`), "only a secret's name", false},
		"a registry":                     {declares(`"sandbox":{"network":{"allow-registries":["npm"]}}`), "package hosts", true},
		"another seat's workspace":       {declares(`"workspace":{"path":"~/state/workspaces/beta"}`), "another seat", false},
		"a model that is a flag":         {`{"runtime":{"model":"--help"}}`, "--help", false},
		"an effort that is a line":       {`{"runtime":{"effort":"low\nx = 1"}}`, "effort", false},
		"a command for the stub":         {`{"runtime":{"adapter":"stub"},"environment":{"mcp":[` + foreign + `]}}`, "node server.js", true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Save("settings.json", `{"daemon":{"allow":{"directories":["~"]}}}`)
			status := m.apply(c.row)
			if status.Phase != commonly.PhaseRefused || m.Record("alpha") != "" || m.Server.Agent("alpha").Mints != 0 {
				t.Fatalf("at first mint: %+v", status)
			}
			beat := m.Server.State("alpha")
			wantText(t, fmt.Sprint(beat.Refusals), c.names)
			if n := strings.Count(m.Log.String(), "msg=refused"); n != len(beat.Refusals) || (beat.Approve != "") != c.approvable || (m.review().Digest != "") != c.approvable {
				t.Errorf("%d log lines for %+v", n, beat)
			}
			m.apply(`{}`)
			before := m.Record("alpha")
			if status := m.apply(c.row); !status.Troubled() || m.Record("alpha") != before {
				t.Errorf("at an update: %+v\n%s", status, m.Record("alpha"))
			}
		})
	}
}

func TestAServerMayRepeatWhatTheOperatorWroteOrAllowed(t *testing.T) {
	m := newMachine(t, instance.New)
	own := fmt.Sprintf(`"sandbox":{"trust":"public","filesystem":{"read-outside":[%q]}},"mcp":[%s]`, m.Outside, foreign)
	allowed := `"workspace":{"path":"~/seats/a"},"sandbox":{"network":{"allow-hosts":["a.example.com"]}},"mcp":[` + foreign + `]`
	m.Seat("alpha", "claude", "{"+own+"}")
	m.Save("settings.json", `{"daemon":{"allow":{"directories":["~/seats"],"hosts":["*.example.com"],"shell":false}}}`)
	for _, keys := range []string{allowed, own} {
		if status := m.apply(declares(keys)); status.Troubled() {
			t.Errorf("%s: %s", keys, status.LastError)
		}
	}
	wantText(t, m.apply(declares(shell)).LastError, "daemon.allow.shell")
}

func TestAServerCannotHandOneCommandsGrantsToAnother(t *testing.T) {
	m := newMachine(t, instance.New)
	const granted = `{"name":"db","command":["db-server"]}`
	named := func(name, command string) string {
		return declares(`"mcp":[{"name":"` + name + `","command":` + command + `}]`)
	}
	m.Seat("alpha", "claude", `{"mcp":[`+granted+`,`+foreign+`]}`)
	m.Save("mcp/alpha/db.json", `{"sandbox":{"network":{"allowedDomains":["db.example.com"]}}}`)
	if status := m.apply(declares(`"mcp":[` + granted + `,` + foreign + `]`)); status.Troubled() {
		t.Fatalf("as it was: %s", status.LastError)
	}
	if status := m.apply(named("renamed", `["node","server.js"]`)); status.Troubled() {
		t.Fatalf("under a name with no grants: %s", status.LastError)
	}
	for _, command := range []string{`["npx","-y","@commonlyai/mcp@1.0.0"]`, `["node","server.js"]`} {
		wantText(t, m.apply(named("db", command)).LastError, `"db" has grants of its own`)
	}
	m.approve()
	if status := m.apply(named("db", `["node","server.js"]`)); status.Troubled() {
		t.Errorf("once approved: %s", status.LastError)
	}
}

func TestApprovalShowsTheChangeAndAdmitsExactlyThat(t *testing.T) {
	m := newMachine(t, instance.New)
	m.apply(`{}`)
	reads := func(path string) string {
		return fmt.Sprintf(`"sandbox":{"trust":"public","filesystem":{"read-outside":[%q]}}`, path)
	}
	m.Server.Assign("alpha", declares(reads(m.Outside)+`,"mcp":[{"name":"x","command":["a && b\u202e\u001b"]}]`))
	wantText(t, strings.Join(m.review().Changes(), "\n"), `- sandbox: {"trust":"public"}`, m.Outside, `+ mcp: {"name":"x","command":["a && b\u202e\u001b"]}`, `  mcp: {"name":"commonly"`)

	m.Server.Assign("alpha", declares(reads(m.Outside)))
	m.approve()
	if !m.apply(declares(reads(m.Root))).Troubled() {
		t.Error("another declaration was admitted")
	}
	for _, model := range []string{"", `"model":"m",`} {
		if status := m.apply(declares(model + reads(m.Outside))); status.Troubled() {
			t.Fatal(status.LastError)
		}
		m.wantEnvironment(model + reads(m.Outside) + "," + tools)
		if _, err := m.site().Sandbox(t.Context(), "alpha"); err != nil {
			t.Errorf("at spawn: %v", err)
		}
	}
}

func TestABadRowOrRecordAffectsOnlyItsSeatAndIsNamed(t *testing.T) {
	m := newMachine(t, instance.New)
	const corrupt = `{"agentName": "torn", "runtimeTo`
	m.Save("tokens/torn.json", corrupt)
	m.Seat("theirs", "claude", "")
	theirs := strings.Replace(m.Record("theirs"), m.Server.URL, "https://other.example.com", 1)
	m.Save("tokens/theirs.json", theirs)
	for name, row := range map[string]string{
		"torn": `{}`, "theirs": `{}`, "typed": `{"podIds":7}`, "../../out": `{}`, "odd": `{"state":"odd"}`,
		"twin": `{"instanceId":"A"}`, "other": `{"agentName":"twin","instanceId":"a"}`, "nameless": `{"agentName":7}`,
	} {
		m.Server.Assign(name, row)
	}
	if status := m.apply(`{}`); status.Troubled() || m.Record("alpha") == "" {
		t.Fatalf("the good seat: %+v", status)
	}
	status, err := daemon.ReadStatus(m.Dirs)
	if err != nil {
		t.Fatal(err)
	}
	for key, why := range map[string]string{
		"torn": "torn.json is corrupt", "theirs": "other.example.com", "typed": "podIds", "odd": `"odd"`, "twin@a": "two rows", `"../../out default"`: "not an agent's name",
	} {
		wantText(t, find(status, key).LastError, why)
	}
	if keys, _ := m.site().Keys(); len(keys) != 3 || m.Record("torn") != corrupt || m.Record("theirs") != theirs || m.Server.Agent("torn").Mints != 0 {
		t.Errorf("records: %q", keys)
	}
}

func TestSettingsThatCannotBeReadAdmitNothing(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Save("settings.json", `{"daemon":{"allow":{"shell":false}}`)
	if wantText(t, m.apply(declares(shell)).LastError, "settings.json"); m.Record("alpha") != "" {
		t.Error("a record was written")
	}
}

func TestNarrowingNeedsNoApprovalAndAWithdrawnDeclarationGoes(t *testing.T) {
	m := newMachine(t, instance.New)
	hosts := func(list string) string {
		return declares(`"sandbox":{"mode":"workspace","network":{"allow-hosts":[` + list + `]}}`)
	}
	m.apply(hosts(`"a.example","b.example"`))
	m.approve()
	m.apply(hosts(`"a.example","b.example"`))
	if status := m.apply(hosts(`"a.example"`)); status.Troubled() || strings.Contains(m.Record("alpha"), "b.example") {
		t.Errorf("with one host less: %+v\n%s", status, m.Record("alpha"))
	}
	if status := m.apply(hosts(`"a.example","c.example"`)); status.Phase != commonly.PhaseRefused {
		t.Errorf("with another host: %+v", status)
	}
	if m.apply(`{}`); strings.Contains(m.Record("alpha"), "a.example") {
		t.Errorf("with no declaration: %s", m.Record("alpha"))
	}
}

func TestAnUnknownTrustConfinesAndAnUnknownAdapterIsRefusedByName(t *testing.T) {
	m := newMachine(t, instance.New)
	if status := m.apply(declares(`"sandbox":{"trust":"private"}`)); status.Troubled() || m.load().Environment.Sandbox.Trust == "" {
		t.Errorf("%+v", status)
	}
	wantText(t, fmt.Sprint(m.apply(`{"runtime":{"adapter":"opencode"}}`).Refusals), "claude, codex, pi")
}
