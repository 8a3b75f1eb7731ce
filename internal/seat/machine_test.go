package seat

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/seats"
)

const (
	jailed     = `{"sandbox":{"mode":"workspace"}}`
	public     = `{"sandbox":{"trust":"public"}}`
	unconfined = `{"model":"m"}`
)

type machine struct {
	*seats.Machine
	t *testing.T

	mu     sync.Mutex
	states []commonly.SeatState
}

func newMachine(t *testing.T, era instance.Era) *machine {
	t.Helper()
	t.Parallel()
	return &machine{Machine: seats.New(t, kit.Self(), era), t: t}
}

// serving returns a machine on which the seat alpha runs.
func serving(t *testing.T, era instance.Era, adapter, environment string) *machine {
	t.Helper()
	m := newMachine(t, era)
	m.Seat("alpha", adapter, environment)
	m.start("alpha")
	return m
}

func (m *machine) site() Site { return Site{Dirs: m.Dirs, Env: m.Env()} }

func (m *machine) load(key string) *Seat {
	m.t.Helper()
	s, err := m.site().Load(key)
	if err != nil {
		m.t.Fatal(err)
	}
	return s
}

func (m *machine) run(ctx context.Context, s *Seat) error {
	return m.site().Run(ctx, s, RunOptions{Log: m.Logger(), Interval: 10 * time.Millisecond, Second: 5 * time.Millisecond, Report: func(state commonly.SeatState) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.states = append(m.states, state)
	}})
}

// start runs a seat until stop is called or the test ends.
func (m *machine) start(key string) (stop func()) {
	m.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	done, s := make(chan struct{}), m.load(key)
	go func() {
		defer close(done)
		if err := m.run(ctx, s); err != nil {
			m.t.Errorf("the seat ended: %v", err)
		}
	}()
	stop = func() {
		cancel()
		<-done
		m.Server.HangUp()
	}
	m.t.Cleanup(stop)
	return stop
}

// reaches waits until the seat has been in a phase, and returns its first state there.
func (m *machine) reaches(phase commonly.Phase) (found commonly.SeatState) {
	m.t.Helper()
	kit.Eventually(m.t, "the seat is "+string(phase), func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, found = range m.states {
			if found.Phase == phase {
				return true
			}
		}
		return false
	})
	return found
}

// fail answers the requests whose path ends in suffix with a status.
func (m *machine) fail(method, suffix string, status int) {
	m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method != method || !strings.HasSuffix(r.URL.Path, suffix) {
			return false
		}
		w.WriteHeader(status)
		return true
	})
}

// waits is a command that keeps the agent in its turn until release is called.
const waits = "run: touch started; while [ ! -e go ]; do sleep 0.05; done; echo answer"

func (m *machine) inTurn() (release func()) {
	m.t.Helper()
	kit.Eventually(m.t, "the turn starts", func() bool { return m.Exists(m.Path("workspaces/alpha/started")) })
	return func() { m.Write(m.Path("workspaces/alpha/go"), "") }
}

func (m *machine) posts() []string { return m.Server.Posts(m.Server.Pod, "alpha") }

func wantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got error %v, want one that says %q", err, phrase)
		}
	}
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}
