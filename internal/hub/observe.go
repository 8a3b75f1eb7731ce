package hub

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/version"
)

// statusGone is what proxies log for a caller that left before the reply.
const statusGone = 499

type recorder struct {
	http.ResponseWriter
	status int
	begun  bool // part of the reply may have been sent
}

func (r *recorder) WriteHeader(status int) {
	r.status, r.begun = status, true
	r.ResponseWriter.WriteHeader(status)
}

func (r *recorder) Write(p []byte) (int, error) {
	r.begun = true
	return r.ResponseWriter.Write(p)
}

func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// observe sets the headers of every reply, and counts and logs each request.
// It logs the route and not the path, which may hold a link's token.
func (s *Server) observe(next http.Handler) http.Handler {
	release := version.String()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set(commonly.HubHeader, release)
		header.Set(commonly.ProtocolHeader, strconv.Itoa(commonly.ProtocolLevel))
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
		start, reply := time.Now(), &recorder{ResponseWriter: w, status: http.StatusOK}
		s.serveRecovering(next, reply, r)
		if reply.status >= http.StatusInternalServerError && r.Context().Err() != nil {
			reply.status = statusGone
		}
		took := time.Since(start)
		s.metrics.count(r.Pattern, reply.status, took)
		s.log.LogAttrs(r.Context(), levelOf(r, reply.status), "request",
			slog.String("route", r.Pattern), slog.Int("status", reply.status), slog.Int64("ms", took.Milliseconds()), slog.String("remote", r.RemoteAddr))
	})
}

// serveRecovering logs a handler's panic, and answers 500 if it still can.
func (s *Server) serveRecovering(next http.Handler, w *recorder, r *http.Request) {
	defer panics.Recover(func(bug *panics.Error) {
		s.log.Error("request failed", "route", r.Pattern, web.Cause(bug))
		if w.begun {
			panic(http.ErrAbortHandler) // so that half a reply does not pass for a whole one
		}
		http.Error(w, core.AsRefusal(bug).Message, http.StatusInternalServerError)
	})
	next.ServeHTTP(w, r)
}

// levelOf keeps the steady traffic of seats and open pages out of the usual log.
func levelOf(r *http.Request, status int) slog.Level {
	routine := r.Method == http.MethodGet || strings.HasPrefix(r.URL.Path, commonly.RuntimePrefix) || strings.HasSuffix(r.URL.Path, "/heartbeat")
	if status == statusGone || routine && status < http.StatusBadRequest {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

// serveHealth answers 200 only if the database does.
func (s *Server) serveHealth(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
	defer cancel()
	reply := struct {
		Status  string `json:"status"`
		Version string `json:"version"`
	}{"ok", version.String()}
	w.Header().Set("Content-Type", "application/json")
	if err := s.store.Read(ctx, func(tx *store.Tx) error {
		tx.User("")
		return nil
	}); err != nil {
		s.log.Error("the database does not answer", "error", err)
		reply.Status = "database unavailable"
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(reply) // the caller has gone
}
