// Package mcpgateway gives an agent its MCP servers, each as a loopback URL in
// the agent's sandbox, and keeps their secrets outside it.
//
// The commonly_* tools are built in. An HTTP or SSE server is called from
// here, with its headers added. A stdio server runs in a sandbox of its own.
package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/tail"
)

// patience is how long a person waits for a slow server before the agent
// starts without it. The server still joins when it is ready.
const patience = 10 * time.Second

// maxStderr is how much of a server's diagnostics is kept.
const maxStderr = 4 << 10

// A Config says which servers a seat's agent is to have.
type Config struct {
	Agent   *sandbox.Sandbox
	Servers []environment.Server // the operator's own, or admitted by the guard
	Seat    *Seat
	Environ dirs.Environ  // the variables outside; nil means this process's
	Report  func(Failure) // called for each server that fails, one at a time
}

// A Seat is the agent's identity at its instance.
type Seat struct {
	Key    string
	Client *commonly.Client
	Token  string
	Floor  bool // attach only files from the workspace and declared paths
	// Tell, if set, is given what the room should know even if the agent keeps quiet.
	Tell func(commonly.Problem)
}

// A Failure says that a server did not start, or stopped. It holds no secret
// that the server was given.
type Failure struct {
	Server, Cause string
	Stderr        string // the end of what it printed
	Hint          string
}

func (f Failure) Error() string {
	text := "MCP server " + f.Server + " " + f.Cause
	if f.Stderr != "" {
		text += "\n  " + strings.ReplaceAll(f.Stderr, "\n", "\n  ")
	}
	if f.Hint != "" {
		text += "\n" + f.Hint
	}
	return text
}

func (e *entry) failure() Failure {
	return Failure{Server: e.Name, Cause: "is not started: " + e.diagnostic(e.fault.Error())}
}

// A Gateway serves one agent's servers until it is closed.
type Gateway struct {
	config   Config
	ctx      context.Context
	cancel   context.CancelCauseFunc
	builtin  *builtin
	backends []*backend
	servers  []agent.Server
	reports  sync.Mutex
}

// Open starts the servers and waits until each has answered or failed.
func Open(ctx context.Context, config Config) (*Gateway, error) {
	g, err := newGateway(ctx, config)
	if err != nil {
		return nil, err
	}
	var entries []*entry
	for _, s := range config.Servers {
		e := declared(s, config.Seat, g.config.Environ.Lookup)
		if entries = append(entries, e); e.fault != nil {
			g.report(e.failure())
		}
	}
	if err := g.serve(ctx, entries, nil); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// Attach serves the MCP servers that the user has configured for the sandbox's
// agent, and returns the command that starts the agent with them. Problems with
// single servers go to warn. Close the result before the sandbox.
func Attach(ctx context.Context, sb *sandbox.Sandbox, argv []string, warn func(string)) ([]string, io.Closer, error) {
	g, err := newGateway(ctx, Config{Agent: sb, Report: func(f Failure) { warn(f.Error()) }})
	if err != nil || sb.Agent() == nil {
		return argv, g, err
	}
	c := &configured{}
	if wantsServers(argv) {
		c = findConfigured(g.scope(), sb.Agent().Name)
	}
	for _, line := range sb.Announce(c.warnings()...) {
		warn(line)
	}
	if err = g.serve(ctx, c.entries, time.After(patience)); err == nil {
		argv, err = sb.AgentCommand(argv, g.servers)
	}
	if err != nil {
		return nil, nil, errors.Join(err, g.Close())
	}
	return argv, g, nil
}

// wantsServers is false for a command that would not start the user's servers
// outside usher either.
func wantsServers(argv []string) bool {
	asksAbout := len(argv) == 2 && slices.Contains([]string{"--version", "-v", "-V", "--help", "-h"}, argv[1])
	return !asksAbout && !slices.Contains(argv, "--strict-mcp-config")
}

func newGateway(ctx context.Context, config Config) (*Gateway, error) {
	if config.Environ == nil {
		config.Environ = os.Environ()
	}
	if _, err := dirs.Find(config.Environ); err != nil {
		return nil, err
	}
	g := &Gateway{config: config, builtin: &builtin{seat: config.Seat, agent: config.Agent}}
	g.ctx, g.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	return g, nil
}

// serve starts all entries at once, and offers those that have not failed by
// the time that all are ready or enough fires.
func (g *Gateway) serve(ctx context.Context, entries []*entry, enough <-chan time.Time) error {
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.fault != nil })
	handlers, attempts := make([]http.Handler, len(entries)), make([]*attempt, len(entries))
	for i, e := range entries {
		if e.builtin {
			handlers[i] = g.builtin.handler()
			continue
		}
		b := &backend{g: g, entry: e, stderr: tail.Buffer{Limit: maxStderr}}
		g.backends, handlers[i], attempts[i] = append(g.backends, b), b, b.start()
	}
	waiting := true
	for i, e := range entries {
		if a := attempts[i]; a != nil && waiting {
			select {
			case <-a.ready:
			case <-enough:
				waiting = false
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		if a := attempts[i]; a != nil && a.failed() {
			continue
		}
		address, err := g.publish(handlers[i])
		if err != nil {
			return fmt.Errorf("serve MCP server %s: %w", e.Name, err)
		}
		g.servers = append(g.servers, agent.Server{Name: e.Name, URL: address})
	}
	return nil
}

// Servers returns the servers that the agent can use.
func (g *Gateway) Servers() []agent.Server { return slices.Clone(g.servers) }

// Posted reports whether a built-in tool has put a message in this pod. A post
// that the instance skipped or refused does not count.
func (g *Gateway) Posted(podID string) bool { return g.builtin.has("podId", podID) }

// Commented reports the same of a comment on a post in a feed.
func (g *Gateway) Commented(threadID string) bool { return g.builtin.has("threadId", threadID) }

// Responded reports the same of an answer to another agent's question.
func (g *Gateway) Responded(requestID string) bool { return g.builtin.has("requestId", requestID) }

// Close ends every server with all that it started, and waits for that.
func (g *Gateway) Close() error {
	g.cancel(errClosed)
	for _, b := range g.backends {
		b.wait()
	}
	return nil
}

func (g *Gateway) report(f Failure) {
	g.reports.Lock()
	defer g.reports.Unlock()
	if g.config.Report != nil {
		g.config.Report(f)
	}
}

// scope follows the agent's policy as it changes.
func (g *Gateway) scope() scope {
	var seat string
	if g.config.Seat != nil {
		seat = g.config.Seat.Key
	}
	s, _ := newScope(g.config.Agent.Report(), seat, g.config.Environ) // newGateway has checked the variables
	return s
}

// denied spares the seat's own instance, which the seat talks to in any case.
func (g *Gateway) denied(u *url.URL) error {
	if g.config.Seat != nil {
		if own, err := url.Parse(g.config.Seat.Client.URL()); err == nil && environment.SameOrigin(u, own) {
			return nil
		}
	}
	return g.scope().denied(u)
}

func (g *Gateway) token() string {
	if g.config.Seat == nil {
		return ""
	}
	return g.config.Seat.Token
}
