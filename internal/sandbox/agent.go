package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/home"
)

// An agentSession is the agent that a sandbox was opened for.
type agentSession struct {
	*agent.Instance
	busy   sync.Mutex // its configuration serves one turn at a time
	pastes atomic.Int64
	tried  sync.Map // the hosts of its Chatter that have been refused once
}

// openAgent starts the agent's routes and prepares its state.
func (s *Sandbox) openAgent() error {
	profile := s.resolved.Load().Agent
	if profile == nil {
		return nil
	}
	place := agent.Sandbox{HomeDir: s.privateHome, Home: s.privateHome, Env: s.environ(), Serve: s.serveRoute}
	if s.Confined() {
		place.Home, place.CanRead = s.jail.Locate(s.at.Home), s.Policy().CanRead
		home.KeepPathAtLogin(s.privateHome)
		place.Clipboard = s.clipboardReaders() != nil
		if !s.Preferences().NoBriefing {
			place.Briefing = agent.Briefing(s.Policy(), s.jail.Self())
			if !Has(s.backend.Name(), jail.PrivatePaths) {
				place.Briefing += "\n/tmp itself is closed here: write to $TMPDIR in its place.\n"
			}
		}
		if access, by := s.Policy().Access(filepath.Join(s.at.Home, agent.StateDir)); access != policy.Private && by != nil {
			return fmt.Errorf("%s keeps its state in the private home, which %s (%s) covers; name directories inside your home, not all of it",
				profile.Adapter.Name, by.Target, by.Source)
		}
	}
	instance, err := profile.Open(place)
	if err != nil {
		return err
	}
	s.closeWith(instance)
	s.agent, s.setEnv = &agentSession{Instance: instance}, append(s.setEnv, instance.Environ(place.Env)...)
	return nil
}

func (s *Sandbox) serveRoute(r *agent.Route) (string, error) {
	route := egress.Route{Upstream: r.Upstream(), Endpoints: r.Requests(), Header: r.Header()}
	for _, key := range r.Keys() {
		route.Keys = append(route.Keys, egress.Key{StandIn: key.StandIn, Fetch: key.Value, Rejected: key.Rejected})
	}
	handler, err := s.proxy.Route(route)
	if err != nil {
		return "", err
	}
	return s.Serve(handler)
}

// Agent returns the adapter of the agent that the sandbox is set up for, or nil.
func (s *Sandbox) Agent() *agent.Adapter {
	if s.agent == nil {
		return nil
	}
	return s.agent.Adapter
}

// AgentCommand gives the agent these MCP servers in place of the user's own,
// and returns what to start for argv. With no agent, that is argv.
func (s *Sandbox) AgentCommand(argv []string, servers []agent.Server) ([]string, error) {
	if s.agent == nil {
		return argv, nil
	}
	s.agent.busy.Lock()
	defer s.agent.busy.Unlock()
	return s.agent.Command(argv, servers)
}

var errNoAgent = errors.New("the sandbox was opened with no agent")

// CheckAgent returns the version of the agent's program. With public set, it
// fails for one that may not hold the tool floor.
func (s *Sandbox) CheckAgent(ctx context.Context, public bool) (string, error) {
	adapter := s.Agent()
	if adapter == nil {
		return "", errNoAgent
	}
	if adapter.Command() == nil {
		return "", nil
	}
	result, err := s.Run(ctx, Command{Argv: append(adapter.Command(), "--version"), Timeout: time.Minute}, 4<<10)
	if err != nil {
		return "", cmp.Or(adapter.Installed(s.at.Env), err)
	}
	return adapter.Version(string(result.Stdout)+"\n"+string(result.Stderr), public)
}

// Turn runs one headless turn of the agent, and ends whatever that started. If
// the agent fails, the error is an *agent.TurnError.
func (s *Sandbox) Turn(ctx context.Context, turn agent.Turn) (agent.Answer, error) {
	switch {
	case s.agent == nil:
		return agent.Answer{}, errNoAgent
	case turn.Public && !s.Confined():
		return agent.Answer{}, errors.New("a public turn needs a jail, and this sandbox is unconfined")
	}
	s.agent.busy.Lock()
	defer s.agent.busy.Unlock()
	launch, err := s.agent.Launch(turn, append(s.declaredPaths(), turn.Readable...))
	if err != nil {
		return agent.Answer{}, err
	}
	cmd := Command{
		Argv: launch.Argv, Env: launch.Env, Timeout: cmp.Or(turn.Timeout, agent.DefaultTimeout),
		Stdin: strings.NewReader(launch.Stdin), Stdout: launch.Stdout(), Stderr: launch.Stderr(),
	}
	if cmd.Argv == nil {
		cmd.Argv = s.Helper(agent.Stub)
	}
	process, err := s.Start(ctx, cmd)
	if errors.As(err, new(*StartError)) {
		err = &agent.TurnError{Kind: agent.Misconfigured, Message: cmp.Or(s.Agent().Installed(s.at.Env), err).Error()}
	}
	if err != nil {
		return agent.Answer{}, err
	}
	exit, err := process.Wait()
	if err = cmp.Or(ctx.Err(), err, process.Kill()); err != nil {
		return agent.Answer{}, err
	}
	if exit.TimedOut {
		return agent.Answer{}, &agent.TurnError{Kind: agent.TimedOut, Message: fmt.Sprintf("%s gave no answer within %s", s.Agent().Name, cmd.Timeout)}
	}
	return launch.Answer(exit.Code)
}

// declaredPaths returns the paths that somebody granted, as opposed to those
// that usher adds so that programs run.
func (s *Sandbox) declaredPaths() []string {
	var paths []string
	for _, r := range s.Policy().Active(policy.Read, policy.Write) {
		if r.Origin != policy.Builtin {
			paths = append(paths, r.Paths()...)
		}
	}
	return paths
}

// isChatter reports whether a refused connection is the one that the agent makes
// at each start. The person is not asked about that.
func (a *agentSession) isChatter(host string) bool {
	if a == nil || !slices.Contains(a.Adapter.Chatter, host) {
		return false
	}
	_, again := a.tried.LoadOrStore(host, true)
	return !again
}
