package policy_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/policy"
)

var frame = policy.Frame{Workspace: "/work", Home: "/home/u"}

// layer reads rules written as "kind target".
func layer(origin policy.Origin, rules ...string) policy.Layer {
	l := policy.Layer{Origin: origin}
	for _, rule := range rules {
		kind, target, _ := strings.Cut(rule, " ")
		l.Add(policy.Kind(kind), "test", target)
	}
	return l
}

func builtin(rules ...string) policy.Layer { return layer(policy.Builtin, rules...) }
func user(rules ...string) policy.Layer    { return layer(policy.User, rules...) }
func project(rules ...string) policy.Layer { return layer(policy.Project, rules...) }

func resolve(t interface{ Fatal(...any) }, layers ...policy.Layer) *policy.Policy {
	p, err := policy.Resolve(frame, layers...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPrecedenceOfPaths(t *testing.T) {
	own := policy.Layer{Origin: policy.Builtin, Rules: []policy.Rule{{Kind: policy.Hide, Target: "/a/state", Fixed: true}}}
	pattern := policy.Layer{Origin: policy.User, Rules: []policy.Rule{{Kind: policy.Write, Target: "/a/*", Glob: true, Matches: []string{"/a/b", "/a/c"}}}}
	type layers = []policy.Layer
	for name, c := range map[string]struct {
		layers layers
		path   string
		want   policy.Access
	}{
		"nothing is there by default":           {nil, "/a", policy.Absent},
		"the home is private":                   {layers{user("read /home")}, "/home/u/x", policy.Private},
		"a name is no prefix":                   {layers{user("write /a")}, "/ab", policy.Absent},
		"a deeper deny beats a grant":           {layers{user("write /a", "hide /a/b")}, "/a/b/c", policy.Hidden},
		"a deeper grant beats a deny":           {layers{user("hide /a", "write /a/b")}, "/a/b/c", policy.Writable},
		"a deeper read beats a write":           {layers{user("write /a", "read /a/b")}, "/a/b", policy.Readable},
		"a built-in read takes nothing away":    {layers{user("write /a"), builtin("read /a/bin")}, "/a/bin", policy.Writable},
		"at one path the deny wins":             {layers{user("write /a", "hide /a")}, "/a", policy.Hidden},
		"write and protect mean read":           {layers{user("write /a", "protect /a")}, "/a", policy.Readable},
		"protecting grants nothing":             {layers{user("protect /a")}, "/a", policy.Absent},
		"a project cannot reopen the user's":    {layers{user("hide /a"), project("read /a/b")}, "/a/b", policy.Hidden},
		"a project can reopen its own":          {layers{project("hide /a", "read /a/b")}, "/a/b", policy.Readable},
		"a project cannot lift a protection":    {layers{user("write /a"), builtin("protect /a/b"), project("write /a/b")}, "/a/b", policy.Readable},
		"the user can, by name":                 {layers{user("write /a", "write /a/b"), builtin("protect /a/b")}, "/a/b", policy.Writable},
		"but not by a pattern":                  {layers{user("write /a"), pattern, builtin("protect /a/b")}, "/a/b", policy.Readable},
		"a store stays hidden in a wider grant": {layers{user("write /home/u"), builtin("hide /home/u/.ssh")}, "/home/u/.ssh/id", policy.Hidden},
		"usher's own files cannot be granted":   {layers{own, user("write /a/state/x")}, "/a/state/x", policy.Hidden},
		"hiding the home changes nothing":       {layers{user("hide /home/u"), builtin("read /home/u/bin")}, "/home/u/bin", policy.Readable},
		"nor takes the private one away":        {layers{user("hide /home/u")}, "/home/u/.cache", policy.Private},
	} {
		if got, _ := resolve(t, c.layers...).Access(c.path); got != c.want {
			t.Errorf("%s: access to %s is %d, want %d", name, c.path, got, c.want)
		}
	}
}

func TestAnOverruledGrantSaysWhy(t *testing.T) {
	p := resolve(t, user("hide /a", "deny-host *.example", "deny-env TOKEN"), project("write /a/b", "host x.example", "env TOKEN"))
	for _, r := range p.Rules(policy.Write, policy.Host, policy.Env) {
		if r.Status != policy.Ignored || r.Reason == "" {
			t.Errorf("%s %s is %s with reason %q", r.Kind, r.Target, r.Status, r.Reason)
		}
	}
	if len(p.Notes()) != 3 {
		t.Errorf("notes: %v", p.Notes())
	}
}

func TestAddedDirectoriesAreFoldedIn(t *testing.T) {
	before := user("write /a")
	dirs := func(paths ...string) (rules []policy.Rule) {
		for _, path := range paths {
			rules = append(rules, policy.Rule{Target: path, Source: "test"})
		}
		return rules
	}
	after, changed := policy.AddDirs(before, "/base", dirs("/a/", "../b", "/b", "c")...)
	if diff := cmp.Diff(user("write /a", "write /b", "write /base/c"), after); diff != "" || !changed {
		t.Errorf("changed is %v\n%s", changed, diff)
	}
	if diff := cmp.Diff(user("write /a"), before); diff != "" {
		t.Errorf("the input changed:\n%s", diff)
	}
	if _, changed := policy.AddDirs(before, "/", dirs("a")...); changed {
		t.Error("a root that was there already counts as new")
	}
	if after, changed := policy.AddDirs(before, "", dirs("b")...); changed || len(after.Notes) != 1 {
		t.Errorf("a relative entry with no base gave %+v", after)
	}
}

func TestHostsAreMatchedByTheirNormalForm(t *testing.T) {
	p := resolve(t, user("host Registry.Example", "host *.code.example", "host api.example:443", "host [::1]:8443", "host bücher.example", "deny-host up.code.example."))
	for target, want := range map[string]bool{
		"REGISTRY.example. 22": true, "a.b.code.example 443": true, "code.example 443": false, "xcode.example 443": false,
		"api.example 443": true, "api.example 80": false, "0:0::1 8443": true, "xn--bcher-kva.example 1": true, "UP.code.example 443": false,
	} {
		var host string
		var port int
		if _, err := fmt.Sscan(target, &host, &port); err != nil {
			t.Fatal(err)
		}
		if got := p.CanConnect(host, port); got.Allowed != want {
			t.Errorf("%s: %+v", target, got)
		}
	}
}

func TestAMalformedHostGetsASuggestion(t *testing.T) {
	for host, want := range map[string]string{
		"https://files.example/x": `write "files.example"`, "%2A.assets.example": `write "*.assets.example"`, ".example.com": `write "*.example.com"`,
		"a.example:0": "port", "mirror.*": "only as the whole first part", "127.1": "four decimal parts", "": "1 to 63", "a b": "only letters",
	} {
		if _, err := policy.ParseHost(host); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", host, err, want)
		}
	}
}

func TestOnlyListedVariablesPass(t *testing.T) {
	set := policy.Layer{Origin: policy.User, Rules: []policy.Rule{policy.EnvRule("LANG=C", "test")}}
	p := resolve(t, builtin("env LANG", "env LC_*"), set, project("deny-env LC_SECRET"))
	got := p.Environ([]string{"LANG=de", "LC_ALL=de", "LC_SECRET=x", "TOKEN=x"})
	if want := []string{"LANG=C", "LC_ALL=de"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheTightestLimitHolds(t *testing.T) {
	if got := resolve(t, user("limit memory=2G"), project("limit memory=512MiB")).Limit(policy.Memory); got != 512<<20 {
		t.Errorf("got %d", got)
	}
	for _, amount := range []string{"0", "-1", "1T", "99999999999G", ""} {
		if _, err := policy.LimitRule(policy.Memory, amount, "test"); err == nil {
			t.Errorf("%q was accepted", amount)
		}
	}
}

func TestTooManyRulesAreRefused(t *testing.T) {
	many := user()
	for i := range policy.MaxRules + 1 {
		many.Add(policy.Read, "test", fmt.Sprint("/a/", i))
	}
	if _, err := policy.Resolve(frame, many); err == nil || !strings.Contains(err.Error(), "limit is 10000") {
		t.Errorf("got %v", err)
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"a.example", "*.a.example:443", "*", "*:22", "[::1]:8443", "::ffff:1.2.3.4", "bücher.example", "0x7f.1", "http://a/b", "１.２.３.４"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		pattern, err := policy.ParseHost(text)
		if err != nil {
			return
		}
		if again, err := policy.ParseHost(pattern.String()); err != nil || again != pattern {
			t.Fatalf("%q reads as %+v, which reads back as %+v, %v", text, pattern, again, err)
		}
	})
}

func TestOnlyItsOwnNameReopensAHiddenStore(t *testing.T) {
	store := policy.Layer{Origin: policy.Builtin, Rules: []policy.Rule{{Kind: policy.Hide, Target: "/dotfiles/ssh", Via: "/home/u/.ssh"}}}
	for via, want := range map[string]bool{"": true, "/home/u/.ssh/config": true, "/other/link": false} {
		grant := policy.Layer{Origin: policy.User, Rules: []policy.Rule{{Kind: policy.Read, Target: "/dotfiles/ssh/config", Via: via}}}
		if got := resolve(t, store, grant).CanRead("/dotfiles/ssh/config"); got.Allowed != want {
			t.Errorf("by way of %q: %+v", via, got)
		}
	}
}

func TestTheLastValueOfAVariableWins(t *testing.T) {
	set := func(entries ...string) *policy.Policy {
		l := user()
		for _, entry := range entries {
			l.Rules = append(l.Rules, policy.EnvRule(entry, entry))
		}
		return resolve(t, l)
	}
	for want, entries := range map[string][]string{"A=1": {"A=1", "A=2", "A=1"}, "A=outside": {"A", "A=2", "A"}} {
		if got := set(entries...).Environ([]string{"A=outside"}); !slices.Equal(got, []string{want}) {
			t.Errorf("%q give %q, want %s", entries, got, want)
		}
	}
	if first := set("A=1", "A=2").Rules()[0]; first.Active() || !strings.Contains(first.Reason, "A=2") {
		t.Errorf("the value that lost is shown as %+v", first)
	}
	if set("A=1", "A=2").Digest() == set("A=2", "A=1").Digest() || set("A", "A").Digest() != set("A").Digest() {
		t.Error("the digest does not follow the value in force")
	}
}
