package settings

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

func filesystem(key string, paths ...string) string {
	return fmt.Sprintf(`{"sandbox": {"filesystem": {%q: [%s]}}}`, key, `"`+strings.Join(paths, `", "`)+`"`)
}

func TestNoFilesGiveNothingAndWriteNothing(t *testing.T) {
	w := newWorld(t)
	if diff := cmp.Diff(&Loaded{}, w.load()); diff != "" {
		t.Error(diff)
	}
	if entries, _ := os.ReadDir(w.Dirs.Home); len(entries) > 0 {
		t.Errorf("loading left %v", entries)
	}
}

func TestEveryKeyOfVersionOne(t *testing.T) {
	w := newWorld(t)
	var got *Loaded
	for _, name := range []string{"v1/settings.json", "every-key.json"} { // as first released, and with the keys added since
		w.write(userSettings, fixture(t, name))
		got = w.expect("write H/.cache/builder", "read /srv/reference", "protect P/migrations", "hide P/**/.env glob", "device /dev/dri",
			"host *.example.com:443", "deny-host upload.example.com", "socket H/run/signer.sock", "port publish:3000", "port forward:5432",
			"env CI_*", "env MODE", "deny-env CI_TOKEN", "limit processes=512", "limit memory=4G", "write T/docs")
		w.warns()
	}
	file := w.path(userSettings)
	if rules := got.Layers[0].Rules; rules[0].Source != file+":10:22" || *rules[11].Value != "test" {
		t.Errorf("rules are %+v", rules)
	}
	got.Layers = nil
	want := &Loaded{
		Files: []string{file}, ReadOnly: true, Backend: "bwrap", DisabledBy: file + ":7:5", Plugins: []string{w.path("home/plugins/lint")},
		Registries:  []policy.Rule{{Kind: Registry, Target: "go", Source: file + ":19:29", Origin: policy.User}},
		Daemon:      Daemon{Directories: []string{w.path("home/seats")}, Hosts: []string{"docs.example"}, NoShell: true},
		Checkpoints: Checkpoints{Bytes: 2 << 30, Days: 3},
		Preferences: Preferences{NoBriefing: true, PanelKey: 'g'},
		Secrets: []secret.Setting{{
			Name: "DEPLOY_KEY", Source: file + ":27:7", Hosts: []string{"deploy.example.com"}, Requests: []string{"GET /v1/**"},
			Command: []string{"pass", "deploy"}, OnRequest: true,
		}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// mistakes are wrong in usher's own format, by its reader and by its schema.
var mistakes = map[string]string{
	`{"sandbox": {"filesytem": {}}}`:                           `:1:14: unknown key "sandbox.filesytem"; did you mean "sandbox.filesystem"?`,
	`{"sandbox": {"denyRead": ["a"]}}`:                         `did you mean "sandbox.filesystem.denyRead"?`,
	`{"sandbox": {"additionalWritePaths": []}}`:                `did you mean "sandbox.filesystem.allowWrite"?`,
	`{"permissions": {"sandbox": {}}}`:                         `did you mean "sandbox"?`,
	`{"sandbox.filesystem.denyRead": ["a"]}`:                   "each part of it as an object",
	`{"permissions": {"deny": ["Read(.env)"]}}`:                "belongs in .claude/settings.json",
	`{"sandbox": {"limits": {"cores": 2}}}`:                    "the keys here are processes, memory",
	`{"_comment": "x"}`:                                        "write a comment as //",
	`[]`:                                                       "must be an object",
	`{"version": 2, "future": 1}`:                              "version 2, and this usher reads up to 1; upgrade usher",
	`{"version": "1"}`:                                         "must be the number 1",
	`{"sandbox": null}`:                                        "sandbox must be an object, not null",
	`{"sandbox": {"enabled": "false"}}`:                        "must be true or false, not a string",
	`{"sandbox": {"filesystem": {"denyRead": "a"}}}`:           `must be a list; write ["a"]`,
	`{"sandbox": {"filesystem": {"denyRead": [1]}}}`:           "each entry of sandbox.filesystem.denyRead must be a string",
	filesystem("denyRead", ""):                                 "cannot be empty",
	`{"sandbox": {"network": {"publishPorts": [70000]}}}`:      "from 1 to 65535",
	`{"sandbox": {"network": {"forwardPorts": ["80"]}}}`:       "without quotes",
	`{"sandbox": {"network": {"allowedRegistries": ["gem"]}}}`: "one of: go, npm, pip, cargo",
	`{"sandbox": {"env": {"pass": ["A=b"]}}}`:                  `values belong under "set"`,
	`{"sandbox": {"env": {"set": {"A": 1}}}}`:                  "must be text in quotes",
	`{"sandbox": {"env": {"set": {"A*": ""}}}}`:                "whole name",
	`{"sandbox": {"limits": {"memory": "lots"}}}`:              "such as 512M",
	`{"sandbox": {"limits": {"processes": 0}}}`:                "not a limit",
	`{"backend": "docker"}`:                                    "one of: native, bwrap, landlock, seatbelt",
	`{"plugins": ["tools"]}`:                                   "must be an absolute path",
	`{"imports": ["emacs"]}`:                                   "one of: claude, codex, deepcode",

	`{"sandbox": {"network": {"allowedDomains": ["https://a.example/x"]}}}`: `write "a.example"`,
	`{"daemon": {"allow": {"hosts": ["a.*"]}}}`:                             "is not a host",
}

func TestMistakesInOwnFilesStopTheLaunch(t *testing.T) {
	check := func(cases map[string]string) {
		for text, want := range cases {
			w := newWorld(t)
			w.write(userSettings, text)
			w.fails(want)
		}
	}
	check(mistakes)
	many := make([]string, policy.MaxRules+1)
	for i := range many {
		many[i] = fmt.Sprint("/d", i)
	}
	check(map[string]string{
		"":                                    "the file is empty",
		"{\"sandbox\": {},\n\"sandbox\": {}}": `:2:1: "sandbox" appears twice, first on line 1`,
		`{"sandbox": {"env": {"set": {"A": "", "A": ""}}}}`: "appears twice",
		filesystem("denyRead", "$HOME/.aws"):                `variables are not expanded; write "~/.aws"`,
		filesystem("denyRead", "${KEYS}/a"):                 "variables are not expanded",
		filesystem("denyRead", "~owner/a"):                  "only for your own home",
		filesystem("denyRead", `keys\\live`):                `write "keys/live"`,
		filesystem("denyRead", `keys\new`):                  "control character",
		filesystem("denyRead", ".env "):                     `write ".env"`,
		filesystem("denyRead", strings.Repeat("{a,b}", 30)): "limit of 6",
		filesystem("denyRead", many...):                     "limit of 10000",
	})
}

func TestADenyPastTheRuleLimitIsNotLost(t *testing.T) {
	w := newWorld(t)
	w.named(`{"permissions": {"additionalDirectories": [` + strings.Repeat(`"/a",`, policy.MaxRules) + `]},
		"sandbox": {"env": {"set": {"A": ""}}, "filesystem": {"denyRead": ["a"]}}}`)
	w.fails("limit of 10000")
}

func TestOnlyTheUserSetsUserKeys(t *testing.T) {
	for _, text := range []string{
		`"sandbox": {"enabled": false}`, `"imports": false`, `"backend": "bwrap"`, `"plugins": []`, `"daemon": {"allow": {"shell": true}}`,
	} {
		text = `{"version": 1, ` + text + "}"
		w := newWorld(t)
		w.write(projectSettings, text)
		w.fails("only your own settings can set")
		w = newWorld(t)
		w.named(text)
		w.fails("move it to ~/.config/usher/settings.json")
	}
}

func TestWhatCannotBeReadIsNotTakenAsAbsent(t *testing.T) {
	w := newWorld(t)
	w.link(projectSettings, "gone")
	w.fails("a link to a file that does not exist")
	w.link(projectSettings, projectSettings)
	w.fails("cannot read P/.usher/settings.json")
	w.must(os.Remove(w.path(projectSettings)))
	w.must(syscall.Mkfifo(w.path(projectSettings), 0o600))
	w.fails("is a pipe")
	w.must(os.Remove(w.path(projectSettings)))
	w.Named = []string{"~/absent.json"}
	w.fails("--settings: H/absent.json does not exist")
}

func TestPathSpellings(t *testing.T) {
	w := newWorld(t)
	w.write("project/$odd/x", "")
	w.named(filesystem("denyRead", "~", "//a//b/", "./c/**", "d/**/*", "../e f", "$odd", "app/[slug]", "g[", "*.{pem,key}", "[x]/*.env"))
	w.expect("hide H", "hide /a/b", "hide P/c", "hide P/d", "hide T/e f", "hide P/$odd", "hide P/app/[slug]", "hide P/app/[slug] glob", "hide P/g[",
		`hide P/*.\{pem,key\} glob`, "hide P/*.{pem,key} glob", `hide P/\[x\]/*.env glob`, "hide P/[x]/*.env glob")
	w.named(filesystem("allowWrite", "../app/[slug]", "../{a,b}"))
	w.expect("write T/app/[slug]", "write T/{a,b}")
}

func TestPatternsTakeTheWorkspaceNameLiterally(t *testing.T) {
	w := newWorld(t)
	w.Workspace = w.path(`a[1]*{b}\c`)
	w.named(filesystem("denyRead", "*.pem"))
	pattern := w.load().Layers[0].Rules[0].Target
	if !doublestar.MatchUnvalidated(pattern, w.Workspace+"/k.pem") || doublestar.MatchUnvalidated(pattern, w.path("a1xbc/k.pem")) {
		t.Errorf("the pattern is %s", pattern)
	}
}

func TestASeatInheritsDeniesOnly(t *testing.T) {
	w := newWorld(t)
	w.write(userSettings, fixture(t, "v1/settings.json"))
	w.write(userClaude, `{"permissions": {"deny": ["Read(~/mail)"], "allow": ["WebFetch(domain:bad.*)", "WebFetch(domain:a.example)"]}}`)
	w.write(projectSettings, "broken, and not read")
	w.grant(Scope{Workspace: w.Workspace}, "for-workspace")
	w.grant(Scope{Seat: "helper"}, "for-seat")
	w.grant(Scope{Seat: "other"}, "for-other")
	w.Seat = "helper"
	got := w.expect("protect P/migrations", "hide P/**/.env glob", "deny-host upload.example.com", "deny-env CI_TOKEN",
		"limit processes=512", "limit memory=4G", "hide H/mail", "write T/for-seat pinned")
	w.warns()
	if got.DisabledBy != "" || got.Plugins != nil || got.Registries != nil {
		t.Errorf("a seat got %+v", got)
	}
}

func TestRelativePathsNeedAWorkspace(t *testing.T) {
	w := newWorld(t)
	w.write(userSettings, `{"permissions": {"additionalDirectories": ["docs"]}, "sandbox": {"filesystem": {"denyRead": ["a", "/b"]}}}`)
	w.Workspace = ""
	w.expect("ignored hide a", "hide /b")
	w.warns("no directory to resolve it against")
}

func TestDeniesAtTheTopOfTheRepositoryReachASubdirectory(t *testing.T) {
	w := newWorld(t)
	w.write(projectSettings, `{"sandbox": {"filesystem": {"denyRead": [".env"], "allowWrite": ["../docs"]}}}`)
	w.trust()
	w.Workspace = w.path("project/service")
	w.expect("hide P/.env", "ignored write T/docs")
}

func TestInitWritesSettingsThatLoad(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"go.mod", "package.json", ".env.local", ".env/bin/python"} {
		w.write("project/"+name, "")
	}
	_, err := Init(w.Workspace)
	w.must(err)
	w.expect("hide P/.env.local", "ignored setting registry go", "ignored setting registry npm")
	w.write(projectSettings, "mine")
	if _, err := Init(w.Workspace); err == nil || w.read(projectSettings) != "mine" {
		t.Errorf("a second init gave %v", err)
	}
}

func TestInitWritesNothingThroughALink(t *testing.T) {
	w := newWorld(t)
	w.mkdir("home/.config/usher")
	w.link("project/.usher", "home/.config/usher")
	if _, err := Init(w.Workspace); err == nil {
		t.Errorf("the user's settings are now %s", w.read(userSettings))
	}
}

func FuzzSettings(f *testing.F) {
	for text := range mistakes {
		f.Add([]byte(text))
	}
	for _, name := range []string{"v1/settings.json", "claude/rules.json", "claude/lists.json", "claude/wrong-keys.json", "deepcode.json", "srt.json"} {
		f.Add([]byte(fixture(f, name)))
	}
	w := newWorld(f)
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, src := range append(w.userSources(), projectSources(w.Workspace, inProject)[1], source{"/named", byName, "", w.Workspace}) {
			file := (Request{Dirs: w.Dirs}).parse(src, raw)
			if file.err() != nil {
				continue
			}
			var loaded Loaded
			loaded.add(file)
			p, err := policy.Resolve(policy.Frame{Workspace: w.Workspace, Home: w.Dirs.Home}, loaded.Layers...)
			if err != nil {
				t.Fatalf("%s was accepted, but does not resolve: %v", src.path, err)
			}
			for _, r := range p.Rules() {
				if !strings.HasPrefix(r.Source, src.path+":") || r.Glob && !doublestar.ValidatePattern(r.Target) {
					t.Fatalf("bad rule %+v", r)
				}
			}
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	w := newWorld(b)
	run := func(b *testing.B) {
		for b.Loop() {
			_, err := Load(w.Request)
			w.must(err)
		}
	}
	b.Run("no files", run)
	w.write(userSettings, fixture(b, "v1/settings.json"))
	w.write(projectClaude, fixture(b, "claude/rules.json"))
	b.Run("two files", run)
}
