// Package instance is a Commonly instance for tests. It answers as a real one
// does, oddities included, and lets a test make it misbehave.
package instance

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
)

// An Era picks the generation of server to imitate.
type Era string

// The generations.
const (
	Old Era = "old" // no machines, long polls, leases or device login
	New Era = "new"
	Hub Era = "hub" // New with usher's extensions
)

// The one account, and the one machine.
const (
	Email       = "owner@example.com"
	Password    = "made-up-password"
	UserToken   = "made.up.user-token"
	DaemonToken = "cm_daemon_made_up_token"
	MachineID   = "00000000000000000000aaaa"
)

// An Instance listens on loopback until its test ends.
type Instance struct {
	URL string
	Pod string // the id of a private pod

	era    Era
	server *httptest.Server
	open   atomic.Int64 // connections
	done   chan struct{}

	mu        sync.Mutex
	serial    int
	pods      map[string]*pod
	agents    map[string]*agent // by name
	tokens    map[string]*agent
	claims    map[string]string // message id to agent name
	rows      []row
	rowsMoved signal
	revision  int
	states    map[string]commonly.SeatState
	requests  map[string]int
	intercept func(http.ResponseWriter, *http.Request) bool
}

// A signal wakes held requests. The instance's lock guards it.
type signal struct{ waiting chan struct{} }

func (s *signal) wake() {
	if s.waiting != nil {
		close(s.waiting)
		s.waiting = nil
	}
}

// Start starts an instance with one private pod.
func Start(t testing.TB, era Era) *Instance {
	in := &Instance{
		era: era, done: make(chan struct{}),
		pods: map[string]*pod{}, agents: map[string]*agent{}, tokens: map[string]*agent{},
		claims: map[string]string{}, states: map[string]commonly.SeatState{}, requests: map[string]int{},
	}
	in.Pod = in.AddPod("Demo", false)
	mux := http.NewServeMux()
	in.routeUsers(mux)
	in.routeAgents(mux)
	if era != Old {
		in.routeMachines(mux)
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		in.mu.Lock()
		in.requests[r.Method+" "+r.URL.Path]++
		intercept := in.intercept
		in.mu.Unlock()
		if intercept != nil && r.URL.Path != probePath && intercept(w, r) {
			return
		}
		if era == Hub {
			w.Header().Set(commonly.HubHeader, "1")
		}
		mux.ServeHTTP(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		in.open.Add(map[http.ConnState]int64{http.StateNew: 1, http.StateClosed: -1}[state])
	}
	server.Start()
	in.server, in.URL = server, server.URL
	t.Cleanup(func() {
		close(in.done)
		server.CloseClientConnections()
		server.Close()
	})
	return in
}

const probePath = "/probe"

// HangUp closes every connection, and waits until their requests have ended.
// Call it after stopping a seat, or its abandoned poll may take the next event.
func (in *Instance) HangUp() {
	// Connections are accepted in order, so after this one none is still queued.
	in.server.Client().CloseIdleConnections()
	if resp, err := in.server.Client().Get(in.URL + probePath); err == nil {
		_ = resp.Body.Close()
	}
	for deadline := time.Now().Add(time.Minute); in.open.Load() > 0 && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		in.server.CloseClientConnections()
	}
}

// Intercept sees each request first, and returns true if it has answered.
// Nil removes it.
func (in *Instance) Intercept(f func(http.ResponseWriter, *http.Request) bool) {
	defer in.lock()()
	in.intercept = f
}

// Requests counts the requests with that method whose path ends in suffix.
func (in *Instance) Requests(method, suffix string) int {
	defer in.lock()()
	total := 0
	for request, n := range in.requests {
		if strings.HasPrefix(request, method+" ") && strings.HasSuffix(request, suffix) {
			total += n
		}
	}
	return total
}

func (in *Instance) lock() (unlock func()) {
	in.mu.Lock()
	return in.mu.Unlock
}

func (in *Instance) newID() string {
	in.serial++
	return fmt.Sprintf("%024x", in.serial)
}

// hold waits for a signal, up to the request's waitMs, without the lock.
func (in *Instance) hold(r *http.Request, s *signal) {
	wait, _ := time.ParseDuration(r.URL.Query().Get("waitMs") + "ms") // none is no wait
	if s.waiting == nil {
		s.waiting = make(chan struct{})
	}
	woken := s.waiting
	in.mu.Unlock()
	defer in.mu.Lock()
	select {
	case <-woken:
	case <-time.After(wait):
	case <-r.Context().Done():
	case <-in.done:
	}
}

// An object is a reply, spelt out so that it does not depend on the types
// under test.
type object map[string]any

// A handler runs under the lock, and returns a status and a reply.
type handler func(r *http.Request) (int, any)

func (in *Instance) handle(mux *http.ServeMux, pattern string, h handler) {
	mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		in.mu.Lock()
		status, reply := h(r)
		data, err := json.Marshal(reply)
		in.mu.Unlock()
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = w.Write(data) // the client may be gone
	})
}

func bearer(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func body[T any](r *http.Request) (in T) {
	_ = json.NewDecoder(r.Body).Decode(&in) // handlers check the fields
	return in
}
