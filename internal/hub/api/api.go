// Package api serves Commonly's routes, so that its clients and usher's are
// interchangeable. It translates the wire format; the rules are in core.
package api

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/protocol/environment"
)

// A handler returns its reply, or nil if it has written one itself.
type handler func(*request) (any, error)

// A route is open to the holders of some kinds of token, or with none to anyone.
type route struct {
	pattern string
	callers []store.TokenKind
	handle  handler
}

// Register adds the API's routes, all under /api/.
func Register(mux web.Mux, hub *core.Hub, log *slog.Logger) {
	for _, route := range routes() {
		mux.Handle(route.pattern, http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
			r := &request{Request: raw, w: w, hub: hub, log: log, status: http.StatusOK}
			reply, err := route.serve(r)
			if err != nil {
				refusal := web.Refusal(w, raw, log, err)
				r.status, reply = refusal.Status, errorBody(refusal, route.pattern)
			}
			if reply != nil {
				r.send(reply)
			}
		}))
	}
}

func (rt route) serve(r *request) (reply any, err error) {
	if len(rt.callers) > 0 {
		secret := r.secret()
		kind := rt.callers[0]
		if strings.HasPrefix(secret, core.AgentTokenPrefix) && slices.Contains(rt.callers, store.AgentToken) {
			kind = store.AgentToken
		}
		if r.caller, err = r.hub.Authenticate(r.Context(), kind, secret); err != nil {
			return nil, err
		}
	}
	return rt.handle(r)
}

func (r *request) secret() string {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return cmp.Or(r.Header.Get("X-Auth-Token"), r.Header.Get("X-Commonly-Agent-Token"))
}

func (r *request) send(reply any) {
	r.w.Header().Set("Content-Type", "application/json")
	r.w.WriteHeader(r.status)
	out := json.NewEncoder(r.w)
	out.SetEscapeHTML(false)
	if err := out.Encode(reply); err != nil {
		r.log.Debug("reply not sent", "route", r.Pattern, "error", err)
	}
}

// A failure has its text in each of the three places where Commonly's clients
// look for it.
type failure struct {
	Message string               `json:"message"`
	Error   string               `json:"error"`
	Msg     string               `json:"msg"`
	Code    string               `json:"code,omitempty"`
	Reason  string               `json:"reason,omitempty"`
	Field   string               `json:"field,omitempty"`
	Details environment.Problems `json:"details,omitempty"`
	Fields  environment.Problems `json:"fields,omitempty"`
	BoundTo string               `json:"boundTo,omitempty"`
}

func errorBody(r *core.Refusal, pattern string) failure {
	f := failure{
		Message: r.Message, Error: r.Message, Msg: r.Message, Code: r.Code, Reason: r.Code,
		Field: r.Field, Details: r.Problems, Fields: r.Problems, BoundTo: r.BoundTo,
	}
	if strings.Contains(pattern, "/grants") { // these routes put the code there
		f.Error = cmp.Or(r.Code, r.Message)
	}
	return f
}

type success struct {
	Success bool `json:"success"`
}

type okay struct {
	OK bool `json:"ok"`
}

// list maps a slice to one that is never null.
func list[T, U any](items []T, convert func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = convert(item)
	}
	return out
}

// orEmpty keeps a slice from being sent as null.
func orEmpty[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
