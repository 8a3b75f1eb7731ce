package hub

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func TestAPanicCostsOneRequestAndIsLogged(t *testing.T) {
	log := &tail.Buffer{Limit: 64 << 20}
	s := &Server{log: slog.New(slog.NewJSONHandler(log, nil))}
	server := httptest.NewServer(s.observe(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/late" {
			_, _ = io.WriteString(w, "half a reply")
		}
		panic("made-up bug")
	})))
	defer server.Close()
	client := hubtest.Client{T: t, URL: server.URL}
	if r := client.Try("GET /late", ""); r.Status != 0 {
		t.Errorf("half a reply passed for a whole one: %d %s", r.Status, r.Body)
	}
	client.Refused(http.StatusInternalServerError, "its log has the cause", "GET /early", "")
	if text := log.String(); strings.Count(text, "made-up bug") != 2 || !strings.Contains(text, "observe_test.go") {
		t.Errorf("logged %s", text)
	}
}
