package daemon_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
)

const (
	quick = 20 * time.Millisecond
	never = time.Hour
)

func (m machine) answers(name, text string) {
	m.t.Helper()
	if got := m.Ask(name, text); got != "stub: @"+name+" "+text {
		m.t.Fatalf("%s answered %q", name, got)
	}
}

// ticks waits until the daemon has read the list a few more times.
func (m machine) ticks() {
	m.t.Helper()
	before := m.Server.Requests(http.MethodGet, "/assigned")
	kit.Eventually(m.t, "more reads of the list", func() bool { return m.Server.Requests(http.MethodGet, "/assigned") >= before+5 })
}

func TestASeatIsRestartedOnlyWhenItsRecordChanges(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Assign("alpha", `{}`)
	m.start(quick)
	m.Reports("alpha", commonly.PhaseIdle)
	stamp := m.site().Stamp("alpha")
	if m.ticks(); m.site().Stamp("alpha") != stamp || m.Server.State("alpha").Restarts != 0 {
		t.Fatalf("a record that was right was written, or its seat restarted: %+v", m.Server.State("alpha"))
	}
	m.Seat("beta", "claude", "")
	old := strings.NewReplacer("beta", "alpha", m.Server.Agent("beta").Token, m.load().Token).Replace(m.Record("beta"))
	if err := os.Rename(m.Write(m.Path("old"), old), m.Path("tokens/alpha.json")); err != nil {
		t.Fatal(err)
	}
	kit.Eventually(t, "the healed seat restarts", func() bool { return m.Server.State("alpha").Restarts == 1 })
	m.wantEnvironment(public + "," + tools)
}

func TestHeartbeatsShowDeclaredBesideEnforcedWithoutWaitingForATick(t *testing.T) {
	m := newMachine(t, instance.Hub)
	m.start(never)
	m.Server.Assign("alpha", declares(`"sandbox":{"mode":"none"}`))
	state := m.Reports("alpha", commonly.PhaseIdle)
	if e := state.Enforced; state.Declared.Mode != "none" || e.Trust != "public" || e.Mode != "workspace" || state.Backend == "" ||
		!strings.HasPrefix(state.Digest, "sha256:") || !slices.Equal(e.Servers, []string{"commonly"}) || !slices.Equal(e.Write, []string{m.Path("workspaces/alpha")}) {
		t.Fatalf("%+v, enforced %+v", state, e)
	}

	m.Server.Assign("alpha", declares(fmt.Sprintf(`"sandbox":{"mode":"workspace","filesystem":{"write-outside":[%q]}}`, m.Outside)))
	kit.Eventually(t, "the refusal is reported", func() bool { return m.Server.State("alpha").Approve == "usher daemon approve alpha" })
	write := "run: touch " + m.Outside + "/file 2>/dev/null; echo status $?"
	if got := m.Ask("alpha", write); got == "status 0" || m.Server.State("alpha").Digest != state.Digest {
		t.Fatalf("the refused declaration took effect: %s", got)
	}
	m.approve()
	kit.Eventually(t, "the approval takes effect", func() bool {
		state := m.Server.State("alpha")
		return state.Refusals == nil && state.Enforced != nil && slices.Contains(state.Enforced.Write, m.Outside)
	})
	if got := m.Ask("alpha", write); got != "status 0" || !m.Exists(m.Outside, "file") {
		t.Errorf("once approved: %s", got)
	}
}

func TestTheHubHearsOfMoreSeatsThanOneHeartbeatHolds(t *testing.T) {
	m := newMachine(t, instance.Hub)
	for i := range 250 {
		m.Server.Assign(fmt.Sprint("seat-", i), `{"state":"odd"}`)
	}
	m.apply(stub)
	for i := range 250 {
		if state := m.Server.State(fmt.Sprint("seat-", i)); state.Phase != commonly.PhaseRefused {
			t.Fatalf("seat %d: %+v", i, state)
		}
	}
}

func TestASeatStopsWhenItLeavesTheListOrIsBoundElsewhere(t *testing.T) {
	t.Parallel()
	for name, leave := range map[string]func(*instance.Instance, string){"unassigned": (*instance.Instance).Unassign, "elsewhere": (*instance.Instance).BindElsewhere} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.Hub)
			m.Server.Assign("alpha", stub)
			m.Server.Assign("beta", stub)
			m.start(never)
			m.answers("alpha", "before")
			leave(m.Server, "alpha")
			kit.Eventually(t, "the seat stops", func() bool {
				return !m.site().Running("alpha") && m.Server.State("alpha").State != commonly.StateRunning
			})
			if m.answers("beta", "after"); m.Record("alpha") == "" {
				t.Error("the record is gone")
			}
		})
	}
}

func TestASeatThatComesBackWithAStaleTokenGetsANewOne(t *testing.T) {
	m := newMachine(t, instance.New)
	m.apply(stub)
	m.Server.Revoke("alpha")
	m.start(quick)
	m.answers("alpha", "back")
	m.Server.Revoke("alpha")
	if state := m.Reports("alpha", commonly.PhaseFailed); m.Server.Agent("alpha").Mints != 2 {
		t.Errorf("a revocation was undone: %+v", state)
	}
}

func TestASeatThatCannotStartFailsVisiblyWhileOthersServe(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Assign("alpha", declares(`"sandbox":{"mode":"firejail"}`))
	m.Server.Assign("beta", stub)
	m.start(quick)
	m.answers("beta", "ping")
	state := m.Reports("alpha", commonly.PhaseFailed)
	if wantText(t, state.LastError, "firejail", "set sandbox.mode"); state.State != commonly.StateCrashed || state.Restarts < 2 || state.Enforced != nil {
		t.Errorf("%+v", state)
	}
}

func TestThereIsOneDaemonAndOneRunnerForASeat(t *testing.T) {
	m := newMachine(t, instance.New)
	m.apply(stub)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	byHand, s := make(chan error), m.load()
	go func() { byHand <- m.site().Run(ctx, s, seat.RunOptions{Log: m.Logger()}) }()
	m.answers("alpha", "by hand")
	unhurried := m.config(quick)
	unhurried.Second = 0 // so that the seat is seen retrying before it counts as failed
	m.startWith(unhurried)
	wantText(t, m.Reports("alpha", commonly.PhaseRetrying).LastError, "another process")
	if err := daemon.Run(t.Context(), m.config(quick)); !errors.Is(err, daemon.ErrRunning) {
		t.Errorf("a second daemon: %v", err)
	}
	cancel()
	if err := <-byHand; err != nil {
		t.Error(err)
	}
	m.Reports("alpha", commonly.PhaseIdle)
	m.answers("alpha", "by the daemon")
}

func faults() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{
		"down": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"slow": func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // until then the server does not see a client leave
			<-r.Context().Done()
		},
		"429":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTooManyRequests) },
		"401":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"garbage": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") },
		"no list": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "{}") },
	}
}

func TestSeatsServeAndAreRestoredWhileTheDaemonsOwnRoutesFail(t *testing.T) {
	t.Parallel()
	for name, fault := range faults() {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.Server.Assign("alpha", stub)
			stop := m.start(quick)
			m.Reports("alpha", commonly.PhaseIdle)
			m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				failing := !strings.HasPrefix(r.URL.Path, commonly.RuntimePrefix)
				if failing {
					fault(w, r)
				}
				return failing
			})
			if name != "slow" {
				m.ticks()
			}
			m.answers("alpha", "during")
			stop()
			m.start(quick)
			m.answers("alpha", "after a restart")
		})
	}
}

func TestEverythingResumesAfterAnOutage(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"down", "429", "garbage"} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.New)
			m.apply(stub)
			m.Server.Assign("beta", stub)
			m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
				faults()[name](w, r)
				return true
			})
			m.start(quick)
			kit.Eventually(t, "status shows the outage", func() bool {
				status, _ := daemon.ReadStatus(m.Dirs)
				return status.Running && status.ServerError != "" && find(status, "alpha").Phase == commonly.PhaseRetrying
			})
			m.Server.Intercept(nil)
			m.Reports("alpha", commonly.PhaseIdle)
			m.answers("alpha", "old")
			m.answers("beta", "new")
		})
	}
}

func TestRetryAfterHoldsBackFurtherRequests(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		limited := strings.HasSuffix(r.URL.Path, "/adopt")
		if limited {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		return limited
	})
	m.Server.Assign("alpha", stub)
	m.start(quick)
	m.Reports("alpha", commonly.PhaseRetrying)
	if m.ticks(); m.Server.Requests(http.MethodPost, "/adopt") != 1 {
		t.Errorf("%d requests", m.Server.Requests(http.MethodPost, "/adopt"))
	}
}

func TestARevokedMachineStopsItsSeatsAndSaysWhatToDo(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Assign("alpha", stub)
	ended := make(chan error)
	go func() { ended <- daemon.Run(t.Context(), m.config(quick)) }()
	m.answers("alpha", "ping")
	m.Server.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/assigned") {
			r.Header.Del("Authorization")
		}
		return false
	})
	if wantText(t, fmt.Sprint(<-ended), "usher daemon register"); m.site().Running("alpha") {
		t.Error("the seat still runs")
	}
}
