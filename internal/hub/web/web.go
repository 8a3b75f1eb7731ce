// Package web holds what the hub's API and its console do alike over HTTP.
package web

import (
	"log/slog"
	"mime"
	"net/http"
	"strconv"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

// A Mux takes routes, as http.ServeMux does.
type Mux interface {
	Handle(pattern string, handler http.Handler)
}

// LimitBody makes reading past limit an error. A body that is announced as
// longer is refused unread.
func LimitBody(w http.ResponseWriter, r *http.Request, limit int64) error {
	if r.ContentLength > limit {
		return &http.MaxBytesError{Limit: limit}
	}
	r.Body = http.MaxBytesReader(w, r.Body, limit)
	return nil
}

// Refusal returns what to tell the caller about err, and logs what it keeps back.
func Refusal(w http.ResponseWriter, r *http.Request, log *slog.Logger, err error) *core.Refusal {
	refusal := core.AsRefusal(err)
	if refusal.Status >= http.StatusInternalServerError && r.Context().Err() == nil {
		log.Error("request failed", "route", r.Pattern, "error", err)
	}
	if refusal.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(refusal.RetryAfter.Seconds())))
	}
	return refusal
}

// SendFile sends an upload as a download. An agent chose its bytes and its
// type, so a browser must never show it as a page of the hub.
func SendFile(w http.ResponseWriter, r *http.Request, hub *core.Hub, c core.Caller, id string) error {
	return WithFile(r, hub, c, "", id, func(f store.File, content []byte) {
		header := w.Header()
		header.Set("Content-Type", "application/octet-stream")
		header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": f.Name}))
		header.Set("Content-Length", strconv.Itoa(len(content)))
		header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
		_, _ = w.Write(content) // the caller has gone
	})
}

// WithFile calls send with a file, within the bound on files in transit.
func WithFile(r *http.Request, hub *core.Hub, c core.Caller, podID, id string, send func(store.File, []byte)) error {
	done, err := hub.Transfer(r.Context())
	if err != nil {
		return err
	}
	defer done()
	f, content, err := hub.File(r.Context(), c, podID, id)
	if err == nil {
		send(f, content)
	}
	return err
}
