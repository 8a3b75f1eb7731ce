// Package web holds what the hub's API and its console do alike over HTTP.
package web

import (
	"errors"
	"log/slog"
	"mime"
	"net/http"
	"strconv"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/sys/panics"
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

// Cause returns an error for the log, with the stack if it is a panic.
func Cause(err error) slog.Attr {
	if bug, ok := errors.AsType[*panics.Error](err); ok {
		return slog.Group("", "error", err, "stack", bug.Stack)
	}
	return slog.Any("error", err)
}

// SendFile sends an upload as a download. An agent chose its bytes and its
// type, so a browser must never show it as a page of the hub.
func SendFile(w http.ResponseWriter, r *http.Request, log *slog.Logger, hub *core.Hub, c core.Caller, id string) error {
	begun := false
	err := hub.Download(r.Context(), c, id, func(f store.File, piece []byte) error {
		if !begun {
			header := w.Header()
			header.Set("Content-Type", "application/octet-stream")
			header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": f.Name}))
			header.Set("Content-Length", strconv.FormatInt(f.Size, 10))
			header.Set("Content-Security-Policy", "sandbox; default-src 'none'")
			begun = true
		}
		_, err := w.Write(piece)
		return err
	})
	if err != nil && begun {
		// Too late for a refusal: the client sees that the body is short of its length.
		log.Warn("a download broke off", "error", err)
		return nil
	}
	return err
}
