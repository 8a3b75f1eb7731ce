package environment

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// site is a machine on which each key of links is a link to its value.
func site(links map[string]string) Machine {
	return Machine{Home: "/home/owner", Workspace: "/state/workspaces/seat", Find: func(path string) paths.Place {
		for link, target := range links {
			if policy.Within(path, link) {
				return paths.Place{Path: target + path[len(link):], Links: []policy.Link{{Path: link, Target: target}}}
			}
		}
		return paths.Place{Path: path}
	}}
}

func guard() Guard {
	return Guard{
		Machine:  site(map[string]string{"/srv/open/keys": "/home/owner/.ssh", "/short": "/srv/open/docs"}),
		Instance: "https://hub.example/", Directories: []string{"/srv/open", "~/shared"}, Hosts: []string{"*.cdn.example", "docs.example:443"},
	}
}

func wantReasons(t *testing.T, g Guard, text string, want ...Reason) Verdict {
	t.Helper()
	v := g.Audit(stored(t, text))
	var got []Reason
	for _, r := range v.Refusals {
		got = append(got, r.Reason)
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s\n got %v, want %v", text, v.Refusals, want)
	}
	return v
}

func withEntry(keys string) string { return `{"mcp": [{"name": "x", ` + keys + `}]}` }

func TestOnlyTheShippedCommandPassesUnasked(t *testing.T) {
	npx := func(spec string) string { return `"command": ["npx", "-y", "` + spec + `"]` }
	for _, keys := range []string{
		npx("@commonlyai/mcp"), npx("@commonlyai/mcp@next"), npx("@commonlyai/mcp@1.2.3-rc.1"),
		npx("@commonlyai/mcp@latest") + `, "env": {"COMMONLY_API_URL": "${COMMONLY_API_URL}"}`,
	} {
		wantReasons(t, guard(), withEntry(keys))
	}
	for _, keys := range []string{
		`"command": ["sh", "-c", "id"]`, `"command": ["npx", "-y", "@commonlyai/mcp", "--x"]`,
		npx("@commonlyai/mcp-x"), npx("@commonlyai/mcp@"), npx("@commonlyai/mcp@npm:other"), npx("@commonlyai/mcp@user/repo"),
		npx("@commonlyai/mcp@."), npx("@commonlyai/mcp@x.tgz"), npx("@commonlyai/mcp@x.TAR-gz"),
		npx("@commonlyai/mcp") + `, "args": ["x"]`, npx("@commonlyai/mcp") + `, "cwd": "/tmp"`,
		npx("@commonlyai/mcp") + `, "env": {"COMMONLY_API_URL": "https://other.example"}`,
	} {
		wantReasons(t, guard(), withEntry(keys), OtherCommand)
	}
}

func TestARefusalNamesVariablesButNotTheirValues(t *testing.T) {
	v := wantReasons(t, guard(), withEntry(`"command": ["npx", "-y", "@commonlyai/mcp"],
		"env": {"NODE_OPTIONS": "hush", "COMMONLY_API_URL": "${COMMONLY_API_URL}"}`), OtherCommand)
	if line := v.Refusals[0].String(); !strings.Contains(line, "NODE_OPTIONS") || strings.Contains(line, "hush") || strings.Contains(line, VarAPIURL) {
		t.Error(line)
	}
}

func TestALocalCommandPassesOnlyWhenWhollyEqual(t *testing.T) {
	g := guard()
	const local = `"command": ["notes"], "args": ["a"], "cwd": "/srv", "env": {"K": "v"}`
	g.Local = stored(t, withEntry(local))
	wantReasons(t, g, withEntry(local))
	for _, change := range [][2]string{{"notes", "other"}, {`"a"`, `"b"`}, {"/srv", "/tmp"}, {`"v"`, `"w"`}, {`"v"`, `"v", "L": "v"`}} {
		wantReasons(t, g, withEntry(strings.Replace(local, change[0], change[1], 1)), OtherCommand)
	}
}

func TestOtherExpansionsCanNeverBeAdmitted(t *testing.T) {
	for _, keys := range []string{
		`"command": ["x", "${HOME}"]`, `"command": ["x"], "args": ["${"]`, `"command": ["x"], "cwd": "${PWD}"`,
		`"command": ["x"], "env": {"K": "${ANTHROPIC_API_KEY}"}`, `"command": ["x"], "env": {"${K}": "v"}`,
		`"transport": "http", "url": "${COMMONLY_API_URL:-https://other.example}/mcp"`,
		`"transport": "http", "url": "${COMMONLY_API_URL}/mcp?k=${ COMMONLY_AGENT_TOKEN}"`,
		`"transport": "sse", "url": "${COMMONLY_API_URL}/mcp", "headers": {"X": "${COMMONLY_API_URL${KEY}}"}`,
	} {
		g := guard()
		g.Local = stored(t, withEntry(keys))
		if v := wantReasons(t, g, withEntry(keys), BadExpansion); v.Digest != "" || v.Refusals[0].Approvable() {
			t.Errorf("%s can be approved", keys)
		}
	}
}

func TestShapeIsJudgedFirstAndCannotBeApproved(t *testing.T) {
	v := guard().Audit(&Environment{MCP: []Server{{Name: "x", Command: []string{"${HOME}"}, URL: "https://hub.example"}}})
	if len(v.Refusals) != 1 || v.Refusals[0].Reason != BadShape || v.Digest != "" {
		t.Errorf("got %+v", v)
	}
	wantReasons(t, guard(), withEntry(`"transport": "http", "url": "${COMMONLY_API_URL}/x", "headersHelper": "id"`), BadShape)
}

func TestAURLMustHaveTheInstancesOrigin(t *testing.T) {
	for address, want := range map[string][]Reason{
		"${COMMONLY_API_URL}/api/mcp/grants/grant_1":             nil,
		"${COMMONLY_INSTANCE_URL}/mcp?t=${COMMONLY_AGENT_TOKEN}": nil,
		"HTTPS://Hub.Example:443/mcp":                            nil,
		"https://other.example/mcp":                              {OtherOrigin},
		"http://hub.example/mcp":                                 {OtherOrigin},
		"${COMMONLY_API_URL}:8443/mcp":                           {OtherOrigin},
		"${COMMONLY_API_URL}.other.example/mcp":                  {OtherOrigin},
		"https://other.example/#${COMMONLY_API_URL}":             {OtherOrigin},
		"${COMMONLY_API_URL}@other.example/mcp":                  {BadShape},
		"${COMMONLY_API_URL}${COMMONLY_AGENT_TOKEN}/mcp":         {BadShape},
	} {
		for _, transport := range []string{"http", "sse"} {
			wantReasons(t, guard(), withEntry(`"transport": "`+transport+`", "byoNamed": true, "url": "`+address+`"`), want...)
		}
	}
}

func TestPathsAreJudgedWhereTheyLead(t *testing.T) {
	for _, shape := range []string{
		`{"workspace": {"path": "P"}}`, `{"workspace": {"seed": ["P"]}}`, `{"skills": {"claude": ["P"]}}`,
		`{"sandbox": {"filesystem": {"read-outside": ["P"]}}}`, `{"sandbox": {"filesystem": {"write-outside": ["P"]}}}`,
	} {
		for path, want := range map[string][]Reason{
			"/srv/open/docs": nil, "~/shared/x": nil, "/short": nil, "/state/workspaces/seat": nil,
			"~/.ssh": {OtherPath}, "/srv/opened": {OtherPath}, "/srv/open/../secret": {OtherPath}, "/srv/open/keys/id": {OtherPath},
			"/state/workspaces/other": {OtherPath}, "../../.ssh": {BadShape},
		} {
			text := strings.Replace(shape, "P", path, 1)
			wantReasons(t, guard(), text, want...)
			if g := guard(); anchored(path) {
				g.Operator = stored(t, text)
				wantReasons(t, g, text)
			}
		}
	}
	g := guard()
	g.Operator = stored(t, `{"sandbox": {"filesystem": {"read-outside": ["/data"]}}}`)
	wantReasons(t, g, `{"sandbox": {"filesystem": {"write-outside": ["/data"]}}}`, OtherPath)
}

func TestALinkThatTheSeatCouldHaveMadeGrantsNothing(t *testing.T) {
	e := stored(t, `{"workspace": {"path": "/work"}, "skills": {"claude": ["/work/skill"]}}`)
	if _, err := e.Locate(site(map[string]string{"/work/skill": "/home/owner/.ssh"})); err == nil || !strings.Contains(err.Error(), "which the seat can write") {
		t.Errorf("got %v", err)
	}
	if paths, err := e.Locate(site(map[string]string{"/work": "/mnt/work"})); err != nil || paths.Skills[0] != "/mnt/work/skill" {
		t.Errorf("got %+v, %v", paths, err)
	}
}

func TestTheNetworkStaysWithinWhatIsAllowed(t *testing.T) {
	hosts := func(host string) string { return `{"sandbox": {"network": {"allow-hosts": ["` + host + `"]}}}` }
	for _, host := range []string{"a.cdn.example", "*.cdn.example", "*.a.cdn.example:80", "DOCS.example:443"} {
		wantReasons(t, guard(), hosts(host))
	}
	for _, host := range []string{"cdn.example", "docs.example", "*.example", "*", "acdn.example"} {
		wantReasons(t, guard(), hosts(host), OtherHost)
	}
	const open = `{"sandbox": {"network": {"policy": "unrestricted"}}}`
	g := guard()
	wantReasons(t, g, open, OtherHost)
	g.Hosts = []string{"*"}
	wantReasons(t, g, open)
	for _, private := range []string{"localhost", "127.0.0.1:5432", "10.0.0.1"} {
		wantReasons(t, g, hosts(private), OtherHost)
	}
}

func TestAProviderCannotRedirectTheOperatorsKey(t *testing.T) {
	provider := func(host, key string) string {
		return `{"model": "m", "provider": {"id": "p", "baseURL": "https://` + host + `/v1", "keyFile": "` + key + `"}}`
	}
	g := guard()
	wantReasons(t, g, provider("docs.example", "/srv/open/key"))
	wantReasons(t, g, provider("other.example", "/key"), OtherPath, OtherProvider)
	g.Operator = stored(t, provider("other.example", "/key"))
	wantReasons(t, g, provider("other.example", "/key"))
	wantReasons(t, g, provider("docs.example", "/key"), OtherProvider)
}

func TestAShellCanNeedApproval(t *testing.T) {
	const shell = `{"sandbox": {"mode": "workspace"}}`
	g := guard()
	wantReasons(t, g, shell)
	g.NoShell = true
	wantReasons(t, g, shell, Shell)
	wantReasons(t, g, `{"sandbox": {"mode": "none"}}`)
	g.Operator = stored(t, shell)
	wantReasons(t, g, shell)
}

func TestApprovalAdmitsExactlyOneDeclaration(t *testing.T) {
	const text = `{"workspace": {"path": "/data"}, "mcp": [{"name": "x", "command": ["notes"]}]}`
	g := guard()
	g.Approved = []string{wantReasons(t, g, text, OtherCommand, OtherPath).Digest}
	wantReasons(t, g, strings.ReplaceAll(text, " ", "\n"))
	wantReasons(t, g, strings.Replace(text, "notes", "other", 1), OtherCommand, OtherPath)
	g.Machine = site(map[string]string{"/data": "/etc"})
	wantReasons(t, g, text, OtherCommand, OtherPath)
}

func TestTheLayerHoldsWhatWasDeclared(t *testing.T) {
	e := stored(t, `{"workspace": {"seed": ["notes.md"]}, "sandbox": {"mode": "workspace",
		"network": {"policy": "unrestricted", "allow-hosts": ["localhost:80"]}, "filesystem": {"read-outside": ["/short"], "write-outside": ["~/out"]}}}`)
	paths, err := e.Locate(guard().Machine)
	if err != nil {
		t.Fatal(err)
	}
	layer := e.Layer(paths, true)
	var got []string
	for _, r := range layer.Rules {
		got = append(got, string(r.Kind)+" "+r.Target)
	}
	if diff := cmp.Diff([]string{"read /srv/open/docs", "write /home/owner/out", "host *", "host localhost:80"}, got); diff != "" {
		t.Error(diff)
	}
	if layer.Origin != policy.Project || e.Layer(paths, false).Origin != policy.User || len(layer.Notes) != 1 {
		t.Errorf("got %+v", layer)
	}
	if paths, _ = e.Anchor("/etc/seats").Locate(guard().Machine); !slices.Equal(paths.Seed, []string{"/etc/seats/notes.md"}) {
		t.Errorf("got %q", paths.Seed)
	}
}
