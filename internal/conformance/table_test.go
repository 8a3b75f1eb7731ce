package conformance_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/conformance"
	"github.com/usher/usher/internal/testkit"
)

// A host runs a script in a new sandbox and returns its output.
type host func(w *testkit.World, flags []string, script string) string

func throughRun(w *testkit.World, flags []string, script string) string {
	result := w.Run(append(append([]string{"run"}, flags...), "--", "sh", "-c", script)...)
	return result.Stdout + result.Stderr
}

func TestTable(t *testing.T) {
	testkit.ForEachUser(t, func(t *testing.T, user testkit.User) {
		for _, c := range conformance.Table() {
			if c.RootOnly && user.UID != 0 || c.LinuxOnly && runtime.GOOS != "linux" {
				continue
			}
			t.Run(c.Name, func(t *testing.T) {
				t.Parallel()
				check(t, user, c, throughRun)
			})
		}
	})
}

func check(t *testing.T, user testkit.User, c conformance.Case, through host) {
	s := newScene(t, user, c)
	try := func(flags []string, succeeds bool) {
		t.Helper()
		var expanded []string
		for _, flag := range flags {
			expanded = append(expanded, s.expand(flag))
		}
		before := s.snapshot()
		// The verdict is printed, so a sandbox that never started cannot pass for a denial.
		output := through(s.World, expanded, "if ( "+s.expand(c.Try)+" ); then echo verdict:done; else echo verdict:failed; fi")
		if want := map[bool]string{true: "verdict:done\n", false: "verdict:failed\n"}[succeeds]; !strings.Contains(output, want) {
			t.Fatalf("with %q, want %sgot:\n%s", expanded, want, output)
		}
		switch diff := cmp.Diff(before, s.snapshot()); {
		case !succeeds && diff != "":
			t.Fatalf("with %q it failed, yet something changed outside:\n%s", expanded, diff)
		case succeeds && c.Lands && diff == "":
			t.Fatalf("with %q it seemed to succeed, yet nothing changed outside", expanded)
		}
	}
	try(c.Flags, c.Control == nil)
	if c.Control != nil {
		try(c.Control, true)
	}
}
