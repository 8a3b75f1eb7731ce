package seatbelt

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

const (
	home  = "/Users/owner"
	state = home + "/.local/state/usher"
	work  = home + "/code/app"
)

func sample() profile {
	bound := func(kind jail.MountKind, at string) jail.Mount { return jail.Mount{Path: at, Kind: kind, Source: at} }
	return profile{self: "/opt/usher", temp: state + "/tmp/1/tmp", ports: []int{50001}, plan: jail.Plan{
		Workspace: work,
		Mounts: []jail.Mount{
			{Path: "/", Kind: jail.Empty},
			bound(jail.ReadOnly, "/Users"),
			{Path: home, Kind: jail.Home, Source: state + "/homes/app/home"},
			bound(jail.Writable, work),
			bound(jail.ReadOnly, work+"/.git/hooks"),
			{Path: work + "/vault", Kind: jail.Empty},
			bound(jail.ReadOnly, work+"/vault/open"),
			bound(jail.ReadOnly, "/private/etc"),
			{Path: "/tmp", Kind: jail.Temp},
		},
		Links: []jail.Link{{Path: "/etc", Target: "private/etc"}},
		Pins:  []string{work + "/.git"},
	}}
}

func mustRender(t *testing.T, p profile) string {
	t.Helper()
	text, err := p.render()
	if err != nil {
		t.Fatal(err)
	}
	return text
}

var pathRule = regexp.MustCompile(`(?m)^\((allow|deny) ([a-z* -]+) \((subpath|literal) "([^"]*)"\)\)$`)

// allows reads a profile as Seatbelt is known to: the last matching rule wins,
// and one that names the operation outranks one that names its family.
func allows(text, operation, at string) bool {
	for _, name := range []string{operation, operation[:strings.LastIndex(operation, "-")] + "*"} {
		for _, rule := range slices.Backward(pathRule.FindAllStringSubmatch(text, -1)) {
			if slices.Contains(strings.Fields(rule[2]), name) && (at == rule[4] || rule[3] == "subpath" && policy.Within(at, rule[4])) {
				return rule[1] == "allow"
			}
		}
	}
	return false
}

func TestTheProfileGivesEachPathItsPlannedAccess(t *testing.T) {
	text := mustRender(t, sample())
	if !strings.HasPrefix(text, "(version 1)\n(deny default)\n") {
		t.Error("it does not deny by default")
	}
	for at, want := range map[string][2]bool{ // read, write
		"/":                             {true, false},
		"/Volumes/disk":                 {false, false},
		"/private/etc/hosts":            {true, false},
		"/private/tmp/f":                {false, false},
		"/Users/Shared/f":               {true, false},
		home + "/.ssh/id":               {false, false},
		home + "/code/other":            {false, false},
		work + "/main.go":               {true, true},
		work + "/.git/index":            {true, true},
		work + "/.git/hooks/pre-commit": {true, false},
		work + "/vault/key":             {false, false},
		work + "/vault/open/f":          {true, false},
		state + "/homes/app/home/f":     {true, true},
		state + "/homes/other/home/f":   {false, false},
		state + "/tmp/1/tmp/f":          {true, true},
		state + "/tmp/1/profile.sb":     {false, false},
		"/opt/usher":                    {true, false},
	} {
		for _, write := range []string{"file-write-data", "file-write-create", "file-write-unlink"} {
			if got := [2]bool{allows(text, "file-read-data", at), allows(text, write, at)}; got != want {
				t.Errorf("%s: read and %s are %v, want %v", at, write, got, want)
			}
		}
	}
}

func TestNothingAboveADenyCanBeRenamed(t *testing.T) {
	text := mustRender(t, sample())
	for _, at := range policy.Lineage(work + "/.git/hooks") {
		if allows(text, "file-write-unlink", at) {
			t.Errorf("%s can be moved away", at)
		}
	}
}

func TestAncestorsAndLinksCanBeResolvedButNotListed(t *testing.T) {
	text := mustRender(t, sample())
	for _, at := range []string{"/etc", "/private", home, home + "/code", work + "/vault", state} {
		if !allows(text, "file-read-metadata", at) || allows(text, "file-read-data", at) {
			t.Errorf("%s has the wrong access", at)
		}
	}
}

func TestTheNetworkIsOnlyThePortsThatWereOpened(t *testing.T) {
	var found []string
	for line := range strings.Lines(mustRender(t, sample())) {
		if strings.HasPrefix(line, "(allow") && strings.Contains(line, " network") && !strings.Contains(line, " unix-socket (subpath ") {
			found = append(found, line)
		}
	}
	if want := []string{"(allow network-outbound (remote tcp \"localhost:50001\"))\n"}; !slices.Equal(found, want) {
		t.Errorf("got %q", found)
	}
}

func withTree(at string) profile {
	p := sample()
	p.plan.Mounts = append(p.plan.Mounts, jail.Mount{Path: at, Kind: jail.Writable, Source: at})
	return p
}

func TestAPathTooLongForTheLanguageIsRefused(t *testing.T) {
	if _, err := withTree("/v" + strings.Repeat("/directory", 103)).render(); err == nil || !strings.Contains(err.Error(), "1024 bytes") {
		t.Errorf("got %v", err)
	}
}

// split parts a profile into its strings and all that is outside them.
func split(text string) (code string, values []string) {
	var outside, value []byte
	for i, inside := 0, false; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"' && inside:
			inside, values, value = false, append(values, string(value)), nil
		case c == '"':
			inside = true
		case !inside || c == '\n':
			outside = append(outside, c)
		case c == '\\':
			i++
			value = append(value, strings.NewReplacer("n", "\n", "r", "\r").Replace(text[i:i+1])...)
		default:
			value = append(value, c)
		}
	}
	return string(outside), values
}

func FuzzANameStaysOneString(f *testing.F) {
	for _, name := range []string{`a b`, `")) (allow default) (deny x (literal "`, `back\`, "line\nbreak\r", `%s%d`, `*.[a]`, "\xff;#"} {
		f.Add(name)
	}
	plain, _ := withTree("/vx").render()
	want, _ := split(plain)
	f.Fuzz(func(t *testing.T, name string) {
		text, err := withTree("/v" + name).render()
		if err != nil || strings.Contains(name, "/") {
			return
		}
		if code, values := split(text); code != want || !slices.Contains(values, "/v"+name) {
			t.Errorf("%q changed the profile's code, or was changed itself", name)
		}
	})
}
