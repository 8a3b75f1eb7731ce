package seat

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit/instance"
)

func TestKeys(t *testing.T) {
	for id, want := range map[[2]string]string{
		{"alpha", ""}: "alpha", {"alpha", "Default"}: "alpha", {"alpha", "Two"}: "alpha@two", {"@team/eps", "default"}: "@team+eps",
		{"../up", ""}: "", {"-rf", ""}: "", {"Alpha", ""}: "", {"", ""}: "", {"a\nb", ""}: "", {"@a/b/c", ""}: "", {"alpha@two", ""}: "",
		{"alpha", "../up"}: "", {"alpha", "two.events"}: "", {strings.Repeat("a", 65), ""}: "",
	} {
		if got, err := Key(commonly.Identity{AgentName: id[0], InstanceID: id[1]}); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v; want %q", id, got, err, want)
		}
	}
}

func FuzzKeysStayInTheirDirectoryAndApart(f *testing.F) {
	f.Add("alpha", "two", "alpha@two", "")
	f.Add("@a/b", "", "@a+b", "..")
	f.Add("a", "X", "a", "x.events")
	f.Fuzz(func(t *testing.T, name, instance, otherName, otherInstance string) {
		id, other := commonly.Identity{AgentName: name, InstanceID: instance}, commonly.Identity{AgentName: otherName, InstanceID: otherInstance}
		key, err := Key(id)
		if err != nil {
			t.Skip()
		}
		otherKey, _ := Key(other)
		collides := strings.EqualFold(key, otherKey) && !sameIdentity(id, other) || key+eventsSuffix == otherKey
		if collides || filepath.Base(key) != key || key[0] == '-' || key[0] == '.' {
			t.Fatalf("%q gives %q, and %q gives %q", id, key, other, otherKey)
		}
	})
}

func FuzzSplitLosesNoText(f *testing.F) {
	f.Add("One. Two!\n\nThree four five six\n```go\na\n\nb\n```\nend", 10)
	f.Add("```\nnever closed", 1)
	f.Fuzz(func(t *testing.T, text string, limit int) {
		parts := split(text, limit)
		if !slices.Equal(strings.Fields(strings.Join(parts, " ")), strings.Fields(text)) {
			t.Fatalf("%q became %q", text, parts)
		}
	})
}

func TestRepliesAreSplitAtTheCoarsestBoundary(t *testing.T) {
	for text, want := range map[string][]string{
		"short\n\ntext":                            {"short\n\ntext"},
		"First paragraph.\n\nSecond one.":          {"First paragraph.", "Second one."},
		"It is long. It goes on a bit.":            {"It is long.", "It goes on a bit."},
		"one two three four five six":              {"one two three four", "five six"},
		"Code:\n```\nline one\n\nline two\n```\nx": {"Code:", "```\nline one\n\nline two\n```", "x"},
	} {
		if got := split(text, 20); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func fixture(t *testing.T) Site {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
	return Site{Dirs: dirs.Dirs{Home: dir, Config: dir, State: dir}}
}

func TestVersionOneFilesOpenAndNewerOnesAreRefused(t *testing.T) {
	site := fixture(t)
	s, err := site.Load("alpha")
	must(t, err)
	approved, err := site.approvals("alpha")
	var held inbox
	must(t, err, readVersioned(site.file(inboxDir, "alpha"), &held, &held.Version))
	if !s.Derived() || s.Operator().Model != "own" || len(approved.Digests) != 1 || held.Events[0].Payload.MessageID != "7" {
		t.Errorf("seat %+v, approvals %+v, inbox %+v", s, approved, held)
	}
	must(t, os.WriteFile(site.file(notesDir, "alpha"), []byte(`{"version":2}`), 0o600))
	_, err = site.Load("alpha")
	wantError(t, err, "version 2", "upgrade usher")
}

func TestARewriteIsPrivateAndKeepsUnknownFields(t *testing.T) {
	site := fixture(t)
	s, err := site.Load("alpha")
	must(t, err, site.Save(s))
	text, _ := os.ReadFile(site.file(recordsDir, "alpha"))
	info, err := os.Stat(site.file(recordsDir, "alpha"))
	must(t, err)
	if !strings.Contains(string(text), `"serial": 12345678901234567890`) || !strings.Contains(string(text), `"podId": null`) || info.Mode().Perm() != 0o600 {
		t.Errorf("mode %v:\n%s", info.Mode(), text)
	}
}

func TestACrashBetweenNotesAndRecordChangesNoAuthorship(t *testing.T) {
	t.Parallel()
	for _, before := range []string{"", unconfined} {
		t.Run(before, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Seat("alpha", "claude", before)
			for _, model := range []string{"one", "two", "three"} {
				s, old := m.load("alpha"), m.Record("alpha")
				next := s.WithEnvironment(&environment.Environment{Model: model}, true)
				must(t, m.site().Save(next))
				m.Save("tokens/alpha.json", old)
				if torn := m.load("alpha"); torn.Derived() != s.Derived() || !torn.Operator().Equal(s.Operator()) {
					t.Fatalf("before %s: derived is now %v", model, torn.Derived())
				}
				if must(t, m.site().Save(next)); !m.load("alpha").Derived() {
					t.Fatalf("%s counts as the operator's", model)
				}
			}
		})
	}
}

func TestARecordIsFoundUnderItsOldNameAndNeverTakenOver(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Seat("gamma", "stub", "")
	m.Save("tokens/gamma.json", strings.Replace(m.Record("gamma"), `"default"`, `"gamma-two"`, 1))
	id := commonly.Identity{AgentName: "gamma", InstanceID: "gamma-two"}
	if s, err := m.site().Open(id, m.Server.URL); err != nil || s.Key != "gamma" || s.Token == "" {
		t.Errorf("its own: %+v, %v", s, err)
	}
	if s, err := m.site().Open(id, "https://other.example.com"); err != nil || s.Token != "" {
		t.Errorf("from another server: %+v, %v", s, err)
	}
	_, err := m.site().Open(commonly.Identity{AgentName: "gamma"}, m.Server.URL)
	wantError(t, err, "belongs to gamma (instance gamma-two)")
}
