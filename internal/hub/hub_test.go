package hub_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/sys/tail"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

const runtime = "/api/agents/runtime"

func TestMain(m *testing.M) { hubtest.Main(m) }

// served is a hub in the test's own process, with a client that has no token.
type served struct {
	hubtest.Client
	server *hub.Server
	log    *tail.Buffer
}

func serve(t testing.TB, db string, config core.Config) served {
	t.Helper()
	log := &tail.Buffer{Limit: 64 << 20}
	handler := slog.NewJSONHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug})
	server, err := hub.Open(t.Context(), hub.Config{Config: config, Listen: "127.0.0.1:0", DB: db, Log: slog.New(handler)})
	must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Serve(ctx) }()
	t.Cleanup(func() {
		stop()
		must(t, <-done)
		must(t, server.Close())
	})
	return served{hubtest.Client{T: t, URL: server.LocalURL()}, server, log}
}

// A team is a hub on which an owner has a pod with one agent in it.
type team struct {
	served
	owner, alpha hubtest.Client
	pod          string
}

func newTeam(t testing.TB, db string, config core.Config) team {
	config.OpenRegistration = true
	return team{served: serve(t, db, config)}.join("owner")
}

// newProcessTeam is newTeam on a hub that runs as a process, with open registration.
func newProcessTeam(p *hubtest.Process) team {
	return team{served: served{Client: p.Client(), log: &p.Stderr}}.join("owner")
}

// join returns a new person's team on the same hub.
func (h team) join(name string) team {
	h.owner = h.Register(name)
	h.pod = h.owner.Pod("Demo")
	h.alpha = h.owner.Agent(h.pod, strings.TrimSuffix("alpha-"+name, "-owner"))
	return h
}

func (h team) uploads() string { return "POST " + runtime + "/pods/" + h.pod + "/uploads" }

func (h team) upload(content []byte) hubtest.Reply {
	return upload(h.alpha, h.uploads(), "file", "text/plain", content)
}

func eachTeam(t *testing.T, test func(*testing.T, team)) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) { test(t, newTeam(t, db, core.Config{})) })
}

func (s served) admin() hubtest.Client {
	setup, err := s.server.NewSetup(s.T.Context())
	must(s.T, err)
	s.Do("POST /api/auth/register", `{"username": "admin", "email": "admin@example.com", "password": %q, "setupToken": %q}`, hubtest.Password, setup)
	return s.Login("admin")
}

// hold sends a request, and returns once the hub has it. It must be the only one under way.
func (s served) hold(c hubtest.Client, route string) <-chan hubtest.Reply {
	s.inFlight("1")
	reply := make(chan hubtest.Reply, 1)
	go func() { reply <- c.Try(route, "") }()
	s.inFlight("2")
	return reply
}

// inFlight waits for that many requests, its own included.
func (s served) inFlight(n string) {
	kit.Eventually(s.T, n+" requests in flight", func() bool {
		return strings.Contains(s.Do("GET /metrics", "").Body, "\nusher_hub_requests_in_flight "+n+"\n")
	})
}

// machine registers one, and returns its daemon's client, its id and its UUID.
func machine(owner hubtest.Client, name string) (daemon hubtest.Client, id, uuid string) {
	r := owner.Do("POST /api/machines", `{"name": %q}`, name)
	return owner.As(r.Get("daemonToken")), r.Get("machine.id"), r.Get("machine.machineId")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks pairs of a path into the reply and its value.
func expect(t testing.TB, r hubtest.Reply, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if got := r.Get(pairs[i]); got != pairs[i+1] {
			t.Fatalf("%s is %q, want %q in: %d %.1000s", pairs[i], got, pairs[i+1], r.Status, r.Body)
		}
	}
}
