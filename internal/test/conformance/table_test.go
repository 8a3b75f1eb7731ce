package conformance_test

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/cli/verify/drive"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/conformance"
	"github.com/usher/usher/internal/test/kit"
)

// TestTable runs every case through every front end, on each backend, as each user.
// To run one case: -run 'TestTable/native/ordinary/run/./its_name'.
func TestTable(t *testing.T) {
	for _, backend := range sandbox.Backends() {
		t.Run(backend, func(t *testing.T) {
			if _, err := sandbox.TryBackend(backend, os.Environ()); err != nil {
				kit.Unavailable(t, err.Error())
			}
			kit.ForEachUser(t, func(t *testing.T, user kit.User) {
				for _, frontEnd := range drive.FrontEnds() {
					cases := slices.DeleteFunc(conformance.Table(), func(c conformance.Case) bool {
						return c.RootOnly && user.UID != 0 || c.LinuxOnly && runtime.GOOS != "linux" ||
							!sandbox.Has(backend, c.Needs...) || frontEnd.Name == drive.Seat && !appliesToSeats(c)
					})
					for i, batch := range batches(cases) {
						t.Run(fmt.Sprint(frontEnd.Name, "/", i), func(t *testing.T) {
							t.Parallel()
							check(t, user, batch, frontEnd, backend)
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

// check makes a batch's attempts in one sandbox, each as a subtest.
func check(t *testing.T, user kit.User, b batch, frontEnd drive.FrontEnd, backend string) {
	s := newScene(t, user, b)
	if backend == "landlock" && !b[0].Privileged {
		s.Machine = kit.Container
	}
	flags := []string{"--backend", backend}
	for _, flag := range b[0].flags {
		flags = append(flags, s.expand(flag))
	}
	var session *drive.Session
	end := func() {
		if session != nil {
			session.Close()
			session = nil
		}
	}
	defer end()
	after := s.snapshot()
	for i, a := range b {
		t.Run(a.Name, func(t *testing.T) {
			var err error
			if session == nil {
				session, err = frontEnd.Open(drive.Launch{Usher: s.Command, Workspace: s.Workspace, Flags: flags, Scratch: s.scratch})
			}
			if err != nil {
				t.Fatalf("with %q: %v", flags, err)
			}
			// The verdict is printed, so a sandbox that never started cannot pass for a denial.
			output, err := session.Run("if ( " + s.expand(a.Try) + " ); then echo verdict:done; else echo verdict:failed; fi")
			if i == len(b)-1 {
				end() // so that what an exit changes is seen too
			}
			before := after
			after = s.snapshot()
			switch want := map[bool]string{true: "verdict:done\n", false: "verdict:failed\n"}[a.succeeds]; {
			case err != nil:
				t.Errorf("with %q: %v", flags, err)
			case !strings.Contains(output, want) && (a.succeeds || !a.Held || !strings.Contains(output, "verdict:done\n")):
				t.Errorf("with %q, want %sgot:\n%s", flags, want, output)
			case !a.succeeds && after != before:
				t.Errorf("with %q it failed, yet something changed outside:\n%s", flags, cmp.Diff(before, after))
			case a.succeeds && a.Lands && after == before:
				t.Errorf("with %q it seemed to succeed, yet nothing changed outside", flags)
			}
		})
	}
}
