package settings

import (
	"strings"
	"testing"
)

func TestAProjectsGrantsWaitForTrustAndItsDeniesDoNot(t *testing.T) {
	const text = `{"sandbox": {"filesystem": {"allowWrite": ["../docs"], "denyRead": ["a"]},
		"env": {"set": {"MODE": "x"}}, "network": {"allowedRegistries": ["go"]}}}`
	w := newWorld(t)
	w.write(projectSettings, text)
	untrusted := []string{"ignored write T/docs", "hide P/a", "ignored env MODE", "ignored setting registry go"}
	if got := w.expect(untrusted...); got.Registries != nil {
		t.Errorf("registries: %v", got.Registries)
	}
	w.warns("P/.usher/settings.json:1:44: this project's grants are not trusted yet; to review them, run: usher trust")

	w.trust()
	if got := w.expect("write T/docs pinned", "hide P/a", "env MODE"); len(got.Registries) != 1 {
		t.Errorf("registries: %v", got.Registries)
	}
	w.write(projectSettings, "// A comment and another deny change no grant.\n"+strings.Replace(text, `"a"`, `"b"`, 1))
	w.expect("write T/docs pinned", "hide P/b", "env MODE")
	w.warns()

	w.write(projectSettings, strings.Replace(text, `"x"`, `"y"`, 1))
	w.expect(untrusted...)
	w.warns("have changed since you trusted them")

	w.write(projectSettings, text)
	if was, err := Distrust(w.Dirs, w.Workspace); !was || err != nil {
		t.Errorf("Distrust = %v, %v", was, err)
	}
	w.expect(untrusted...)
}

func TestTrustIsForOneWorkspace(t *testing.T) {
	w := newWorld(t)
	w.write(projectSettings, filesystem("allowWrite", "<top>/docs"))
	w.trust()
	w.write("other/"+projectSettings, w.read(projectSettings))
	w.Workspace = w.path("other/project")
	w.expect("ignored write T/docs")
}

func TestATrustedLinkCannotBeMoved(t *testing.T) {
	w := newWorld(t)
	w.mkdir("docs", "home/mail")
	w.link("project/docs", "docs")
	w.write(projectSettings, filesystem("allowWrite", "docs", "docs/later"))
	w.trust()
	w.expect("write T/docs pinned", "write T/docs/later pinned")
	w.link("project/docs", "home/mail")
	w.expect("ignored write T/docs pinned", "ignored write T/docs/later pinned")
	w.warns("P/docs no longer leads there", "P/docs/later no longer leads there")

	review, err := NewReview(w.Request)
	w.must(err)
	if review.Trusted || review.Grants[0].Target != w.path("home/mail") {
		t.Errorf("a new review shows %+v", review)
	}
}

func TestATrustedPatternTakesInNoLaterMatch(t *testing.T) {
	w := newWorld(t)
	w.mkdir("logs[1]/a/out", "home/mail")
	w.write(projectSettings, filesystem("allowWrite", "../logs[1]/*/out", "cache-*"))
	w.trust()
	w.link("logs[1]/b/out", "home/mail")
	w.link("project/cache-1", "home/mail")
	w.expect("write T/logs[1]/a/out pinned", "ignored write P/cache-* glob")
}

func TestAProjectCannotReachTheWholeDiskByALink(t *testing.T) {
	w := newWorld(t)
	w.link("project/all", strings.Repeat("../", 20))
	w.write(projectSettings, filesystem("allowRead", "all"))
	w.trust()
	w.expect("ignored read / pinned")
}

func TestOnlyWhatWasShownIsTrusted(t *testing.T) {
	w := newWorld(t)
	w.write(projectSettings, filesystem("allowWrite", "../docs"))
	w.write("project/.mcp.json", "{}")
	review, err := NewReview(w.Request)
	w.must(err)
	w.write(projectSettings, filesystem("allowWrite", "~"))
	w.write("project/.mcp.json", `{"mcpServers": {}}`)
	w.must(review.Accept())
	w.expect("ignored write H")
	for text, want := range map[string]bool{"{}": true, `{"mcpServers": {}}`: false} {
		w.write("project/.mcp.json", text)
		if file, trust, err := ProjectServers(w.Dirs, w.Workspace, MCPFile); string(file.Raw) != text || (trust == Trusted) != want || err != nil {
			t.Errorf("ProjectServers = %q, %v, %v", file.Raw, trust, err)
		}
	}
}

func TestANamedFileNeedsNoTrust(t *testing.T) {
	w := newWorld(t)
	w.write(projectSettings, filesystem("allowWrite", "../docs"))
	w.Named = []string{w.path(projectSettings)}
	w.expect("write T/docs")
	w.warns()
}

func TestRecordsOfVersionOneOpenAndNewerOnesAreRefused(t *testing.T) {
	w := newWorld(t)
	grants := strings.TrimPrefix(Scope{Workspace: w.Workspace}.path(w.Dirs), w.top)
	trust := strings.TrimPrefix(trustPath(w.Dirs, w.Workspace), w.top)
	w.write(projectSettings, `{"sandbox": {"filesystem": {"allowWrite": ["/usher-test/docs"]}, "network": {"allowedDomains": ["docs.example"]}}}`)
	w.write(grants, fixture(t, "v1/grants.json"))
	w.write(trust, fixture(t, "v1/trust.json"))
	w.expect("write /usher-test/docs pinned", "host docs.example", "write T/docs pinned", "host docs.example:443")
	for _, name := range []string{grants, trust} {
		w.write(name, `{"version": 2}`)
		w.fails("is of version 2, and this usher reads up to 1")
	}
}
