// Package model is a scripted model API on loopback, for driving real agent
// CLIs in tests. It streams replies as Anthropic, OpenAI and Google do,
// a step for each request, and records what it was sent.
package model

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"testing"
)

const maxBody = 32 << 20

// A Server plays one script.
type Server struct {
	// URL is the value for ANTHROPIC_BASE_URL. OPENAI_BASE_URL takes URL + "/v1".
	URL string

	t        testing.TB
	mu       sync.Mutex
	script   []Step
	requests []Request
}

// Start serves the steps until the test ends. A request that finds no step
// left, or is not offered the tool that its step calls, fails the test.
func Start(t testing.TB, steps ...Step) *Server {
	s := &Server{t: t, script: steps}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Env returns the variables that send any agent under usher here with this key.
func (s *Server) Env(key string) []string {
	return []string{
		"ANTHROPIC_BASE_URL=" + s.URL, "ANTHROPIC_API_KEY=" + key,
		"OPENAI_BASE_URL=" + s.URL + "/v1", "OPENAI_API_KEY=" + key,
	}
}

// Add appends steps to the script.
func (s *Server) Add(steps ...Step) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = append(s.script, steps...)
}

// Requests returns the conversation's requests so far. Those that a CLI makes
// on the side, such as for a title, are left out and take no step.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest request, which holds the whole conversation.
func (s *Server) Last() Request {
	s.t.Helper()
	all := s.Requests()
	if len(all) == 0 {
		s.t.Fatal("the model received no request")
	}
	return all[len(all)-1]
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var stream func(io.Writer, reply)
	switch path.Base(r.URL.Path) {
	case "messages":
		stream = streamMessages
	case "responses":
		if r.Header.Get("Upgrade") != "" {
			s.serveSocket(w, r)
			return
		}
		stream = streamResponses
	}
	if isGemini(r.URL.Path) {
		stream = geminiWriter(r.URL.Path)
	}
	if stream == nil || r.Method != http.MethodPost {
		fail(w, http.StatusNotFound)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		return // the client went away
	}
	answer := s.answer(r, body)
	if answer.status != 0 {
		fail(w, answer.status)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	stream(w, answer)
}

func (s *Server) answer(r *http.Request, body []byte) reply {
	request, err := parse(r, body)
	if err != nil {
		s.t.Errorf("model: %s: %v", r.URL.Path, err)
		return reply{status: http.StatusBadRequest}
	}
	answer := s.next(request)
	if answer.wait != nil {
		answer.wait()
	}
	return answer
}

func (s *Server) next(request Request) reply {
	if request.aside {
		return reply{text: `{"title":"Scripted"}`}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = append(s.requests, request)
	if len(s.script) == 0 {
		s.t.Errorf("model: the script has no step for request %d", len(s.requests))
		return reply{status: http.StatusBadRequest}
	}
	answer, err := s.script[0].play(request)
	if err != nil {
		s.t.Errorf("model: request %d: %v", len(s.requests), err)
		return reply{status: http.StatusBadRequest}
	}
	if !answer.lookup {
		s.script = s.script[1:]
	}
	return answer
}

func fail(w http.ResponseWriter, status int) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Should-Retry", "false")
	w.WriteHeader(status)
	fmt.Fprintf(w, `{"type":"error","error":{"type":"scripted","message":"scripted failure %d"}}`, status)
}

func quote[T any](value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}
