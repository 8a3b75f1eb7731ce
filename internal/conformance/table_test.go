package conformance_test

import (
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/conformance"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/testkit"
	"github.com/usher/usher/internal/verify/drive"
)

// TestTable runs every case through every host, on each backend, as each user.
func TestTable(t *testing.T) {
	for _, backend := range sandbox.Backends() {
		t.Run(backend, func(t *testing.T) {
			if _, err := sandbox.TryBackend(backend, os.Environ()); err != nil {
				testkit.Unavailable(t, err.Error())
			}
			testkit.ForEachUser(t, func(t *testing.T, user testkit.User) {
				for _, c := range conformance.Table() {
					if c.RootOnly && user.UID != 0 || c.LinuxOnly && runtime.GOOS != "linux" || !sandbox.Has(backend, c.Needs...) {
						continue
					}
					for _, host := range drive.Hosts() {
						if host.Name == drive.Seat && !appliesToSeats(c) {
							continue
						}
						t.Run(c.Name+"/"+host.Name, func(t *testing.T) {
							t.Parallel()
							check(t, user, c, host, backend)
						})
					}
				}
			})
		})
	}
}

// appliesToSeats reports whether a seat can be given the case's policy.
func appliesToSeats(c conformance.Case) bool {
	wholeHome := slices.Contains(slices.Concat(c.Flags, c.Control), "$HOME") // which a seat is refused
	return !c.NoSeat && !wholeHome && drive.SeatTakes(c.Flags) && drive.SeatTakes(c.Control)
}

// through runs a script in a new sandbox of the host, and returns its output.
func through(s *scene, host drive.Host, flags []string, script string) string {
	s.T.Helper()
	scratch := testkit.NewWorld(s.T, s.User).Outside
	session, err := host.Open(drive.Launch{Usher: s.Command, Workspace: s.Workspace, Flags: flags, Scratch: scratch})
	if err != nil {
		s.T.Fatalf("with %q: %v", flags, err)
	}
	defer session.Close()
	output, err := session.Run(script)
	if err != nil {
		s.T.Fatalf("with %q: %v", flags, err)
	}
	return output
}

func check(t *testing.T, user testkit.User, c conformance.Case, host drive.Host, backend string) {
	s := newScene(t, user, c)
	try := func(flags []string, succeeds bool) {
		t.Helper()
		expanded := []string{"--backend", backend}
		for _, flag := range flags {
			expanded = append(expanded, s.expand(flag))
		}
		before := s.snapshot()
		// The verdict is printed, so a sandbox that never started cannot pass for a denial.
		output := through(s, host, expanded, "if ( "+s.expand(c.Try)+" ); then echo verdict:done; else echo verdict:failed; fi")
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
