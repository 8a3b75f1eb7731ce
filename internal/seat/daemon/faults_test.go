package daemon_test

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
)

// answerOnce has the server answer the next request to a route with this body.
func (m machine) answerOnce(route, body string) {
	var used atomic.Bool
	m.Server.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, route) || used.Swap(true) {
			return false
		}
		_, _ = io.WriteString(w, body)
		return true
	})
}

func TestNullRowsAreRefusedAndAnEndlessListIsNotDecoded(t *testing.T) {
	m := newMachine(t, instance.New)
	m.answerOnce("/assigned", `{"agents":[null,7,[],{"agentName":null,"runtime":null,"environment":[null],"podIds":[null]}]}`)
	if status, err := daemon.Once(t.Context(), m.config(0)); err != nil || len(status.Seats) == 0 || !status.Seats[0].Troubled() {
		t.Errorf("%+v, %v", status, err)
	}
	m.answerOnce("/assigned", `{"agents":[`+strings.Repeat("0,", 60_000)+`0]}`)
	if _, err := daemon.Once(t.Context(), m.config(0)); err == nil || !strings.Contains(err.Error(), "longer than the limit") {
		t.Error(err)
	}
}

func TestOddEventsAreSkippedAndAHugeIDIsNotKept(t *testing.T) {
	m := newMachine(t, instance.New)
	m.Server.Assign("alpha", stub)
	m.answerOnce("/events", `{"events":[null,7,{"_id":"a","type":"thread.mention","payload":null},{"_id":"`+strings.Repeat("x", 5000)+`"}]}`)
	m.start(quick)
	m.answers("alpha", "ping")
	if kept := m.Read(m.Path("sessions/alpha.events.json")); len(kept) > 1000 {
		t.Errorf("%d bytes of ids are kept", len(kept))
	}
}

// panicky stands in for a bug: the code that logs a warning panics, once.
type panicky struct {
	slog.Handler
	armed *atomic.Bool
}

func (h panicky) Enabled(_ context.Context, level slog.Level) bool {
	if level == slog.LevelWarn && h.armed.Swap(false) {
		panic("planted")
	}
	return true
}

func (h panicky) WithAttrs(attrs []slog.Attr) slog.Handler {
	return panicky{h.Handler.WithAttrs(attrs), h.armed}
}

func TestAPanicCostsOneSeatAndIsLogged(t *testing.T) {
	t.Parallel()
	for name, trigger := range map[string]func(m machine){
		"in a row": func(m machine) { m.Server.Assign("beta", `{"state":"odd"}`) },
		"in a runner": func(m machine) {
			m.Server.Send(m.Server.Pod, "beta", commonly.EventMention, `{"content":{}}`)
		},
		"beside a turn": func(m machine) {
			m.answerOnce("/memory", "<html>")
			m.Server.Mention(m.Server.Pod, "beta", "ping")
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, instance.Hub)
			m.Server.Assign("alpha", stub)
			m.Server.Assign("beta", stub)
			config, armed := m.config(never), new(atomic.Bool)
			config.Log = slog.New(panicky{config.Log.Handler(), armed})
			m.startWith(config)
			m.answers("alpha", "before")
			m.answers("beta", "before")
			armed.Store(true)
			trigger(m)
			kit.Eventually(t, "the panic is logged", func() bool { return strings.Contains(m.Log.String(), "planted") })
			wantText(t, m.Log.String(), "seat=beta stack=")
			m.answers("alpha", "after")
		})
	}
}
