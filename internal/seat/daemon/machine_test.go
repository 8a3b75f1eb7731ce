package daemon_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/seats"
)

const (
	shipped = `{"name":"commonly","transport":"stdio","command":["npx","-y","@commonlyai/mcp@latest"],` +
		`"env":{"COMMONLY_API_URL":"${COMMONLY_API_URL}","COMMONLY_AGENT_TOKEN":"${COMMONLY_AGENT_TOKEN}"}}`
	broker = `{"name":"commonly-grant-broker","transport":"http","url":"${COMMONLY_API_URL}/api/mcp/grants/grant_1",` +
		`"headers":{"Authorization":"Bearer ${COMMONLY_AGENT_TOKEN}"},"byoNamed":true}`
	foreign = `{"name":"extra","command":["node","server.js"]}`

	tools  = `"mcp":[` + shipped + `]`
	public = `"sandbox":{"trust":"public"}`
	shell  = `"sandbox":{"mode":"workspace"}`
	stub   = `{"runtime":{"adapter":"stub"}}`
)

func declares(keys string) string { return `{"environment":{` + keys + `}}` }

type machine struct {
	*seats.Machine
	t *testing.T
}

func newMachine(t *testing.T, era instance.Era) machine {
	t.Helper()
	t.Parallel()
	return machine{seats.New(t, kit.Self(), era), t}
}

func (m machine) site() seat.Site { return seat.Site{Dirs: m.Dirs, Env: m.Env()} }

func (m machine) config(interval time.Duration) daemon.Config {
	return daemon.Config{Dirs: m.Dirs, Env: m.Env(), Log: m.Logger(), Interval: interval, Second: 100 * time.Millisecond}
}

// apply gives alpha a row, reconciles once, and returns alpha's status.
func (m machine) apply(row string) daemon.SeatStatus {
	m.t.Helper()
	m.Server.Assign("alpha", row)
	status, err := daemon.Once(m.t.Context(), m.config(0))
	if err != nil {
		m.t.Fatal(err)
	}
	return find(status, "alpha")
}

func find(status daemon.Status, key string) daemon.SeatStatus {
	for _, s := range status.Seats {
		if s.Key == key {
			return s
		}
	}
	return daemon.SeatStatus{}
}

// start runs the daemon until stop is called or the test ends.
func (m machine) start(interval time.Duration) (stop func()) { return m.startWith(m.config(interval)) }

func (m machine) startWith(config daemon.Config) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := daemon.Run(ctx, config); err != nil {
			m.t.Errorf("the daemon ended: %v", err)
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

func (m machine) load() *seat.Seat {
	m.t.Helper()
	s, err := m.site().Load("alpha")
	if err != nil {
		m.t.Fatal(err)
	}
	return s
}

// wantEnvironment compares alpha's with the object that has these keys, or with none.
func (m machine) wantEnvironment(keys string) {
	m.t.Helper()
	var want *environment.Environment
	if keys != "" {
		if err := json.Unmarshal([]byte("{"+keys+"}"), &want); err != nil {
			m.t.Fatal(err)
		}
	}
	if got := m.load().Environment; !got.Equal(want) {
		m.t.Errorf("the environment is\n%s, want\n%s", got.JSON(), want.JSON())
	}
}

func wantText(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in:\n%s", phrase, text)
		}
	}
}
