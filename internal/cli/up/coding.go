package up

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox/clone"
	"github.com/usher/usher/internal/sys/dirs"
)

// Coding asks for seats that work in clones of a checkout. Its lists are the
// arguments of the flags.
type Coding struct {
	Repo                             string // "" for none
	Push, Hosts, Registries, Secrets []string
	Fetch                            bool // from the checkout's remote, which Push implies

	remote string // its URL, if the seats may reach it
}

// check finds the checkout's top, and refuses what no seat could start with.
func (c *Coding) check(ctx context.Context, config Config) error {
	dir, err := filepath.Abs(config.Dirs.Expand(c.Repo))
	if err != nil {
		return err
	}
	checkout, err := clone.Find(ctx, config.Env, dir)
	if err != nil {
		return fmt.Errorf("--repo: %w; name a git checkout that has a commit", err)
	}
	c.Repo = checkout.Top
	if slices.Contains(installed(config.Env), stub) {
		return errors.New("--repo needs an agent, and none is on PATH; install claude, codex or pi")
	}
	for _, pattern := range c.Push {
		if stem := strings.TrimRight(pattern, "*"); stem == pattern || strings.Contains(stem, "*") {
			return fmt.Errorf("--allow-push %q: each seat pushes only under a prefix of its own, so write a pattern whose only * is at its end, such as 'usher/*'", pattern)
		}
	}
	if c.Fetch || len(c.Push) > 0 {
		if err := checkout.CheckRemote(); err != nil {
			return fmt.Errorf("the seats cannot be given the checkout's remote: %w", err)
		}
		c.remote = checkout.URL
	}
	_, err = environment.Parse(c.environment("seat").JSON())
	if problems, ok := errors.AsType[environment.Problems](err); ok {
		flags := map[string]string{
			"repository.path": "--repo", "repository.remote": "--repo", "repository.branch": "--allow-push", "repository.push": "--allow-push", "secrets": "--secret",
			"sandbox.network.allow-hosts": "--allow-host", "sandbox.network.allow-registries": "--allow-registry",
		}
		field, _, _ := strings.Cut(problems[0].Field, "[")
		return fmt.Errorf("%s: %s", flags[field], problems[0].Message)
	}
	return err
}

// environment returns all that the flags give to one seat.
func (c *Coding) environment(seat string) *environment.Environment {
	r := &environment.Repository{Path: c.Repo, Branch: "usher/" + seat + "/work", Remote: c.remote}
	for i, pattern := range c.Push {
		prefix := strings.TrimRight(pattern, "*") + seat + "/"
		r.Push = append(r.Push, prefix+"*")
		if i == 0 {
			r.Branch = prefix + "work"
		}
	}
	return &environment.Environment{
		Repository: r, Secrets: c.Secrets,
		Sandbox: environment.Sandbox{Mode: environment.ModeWorkspace, Network: environment.Network{AllowHosts: c.Hosts, AllowRegistries: c.Registries}},
	}
}

// prepareProject makes whatever is missing of the checkout's pod and seats, and
// brings their grants in line with the flags.
func (s *setup) prepareProject(ctx context.Context) error {
	p, err := s.project(ctx)
	if err != nil {
		return err
	}
	pod, err := s.server.Pod(ctx, s.owner, p.PodID)
	fresh := p.PodID == "" || gone(err)
	if fresh {
		pod, err = s.server.CreatePod(ctx, s.owner, core.NewPod{
			Name: p.Name, Description: "Mention a seat to have it work in its own clone", Type: "team", JoinPolicy: core.JoinInviteOnly,
		})
	}
	if err != nil {
		return err
	}
	p.PodID = pod.ID
	if err := s.state.save(s.Dirs); err != nil {
		return err
	}
	available := installed(s.Env)
	for _, adapter := range agent.Names() {
		name := adapter + "-" + p.Name
		used, err := s.server.NameUsed(ctx, name)
		if i := slices.IndexFunc(pod.Members, func(m store.Member) bool { return m.Bot && m.Handle == name }); err == nil && i >= 0 {
			err = s.redeclare(ctx, name, pod.Members[i].UserID)
		} else if err == nil && (fresh || !used) && slices.Contains(available, adapter) { // a removed seat stays removed
			err = s.addCodingSeat(ctx, name, adapter, pod.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// gone reports whether a pod was deleted, or its owner has left it.
func gone(err error) bool {
	return err != nil && slices.Contains([]int{http.StatusNotFound, http.StatusForbidden}, core.AsRefusal(err).Status)
}

// project returns the checkout's entry, and gives a new one a name that no seat ends in.
func (s *setup) project(ctx context.Context) (*project, error) {
	projects := s.state.Projects
	if i := slices.IndexFunc(projects, func(p project) bool { return p.Path == s.Coding.Repo }); i >= 0 {
		return &projects[i], nil
	}
	base := strings.ToLower(dirs.Slug(strings.ReplaceAll(filepath.Base(s.Coding.Repo), "_", "-")))
	for name, n := base, 2; ; name, n = fmt.Sprintf("%s-%d", base, n), n+1 {
		taken := slices.ContainsFunc(projects, func(p project) bool { return p.Name == name })
		for _, adapter := range agent.Names() {
			used, err := s.server.NameUsed(ctx, adapter+"-"+name)
			if err != nil {
				return nil, err
			}
			taken = taken || used
		}
		if !taken {
			s.state.Projects = append(s.state.Projects, project{Path: s.Coding.Repo, Name: name})
			return &s.state.Projects[len(projects)], nil
		}
	}
}

// addCodingSeat has the hub declare the environment, so that the console can
// show and narrow it. The authority for it stays on this machine.
func (s *setup) addCodingSeat(ctx context.Context, name, adapter, podID string) error {
	e := s.Coding.environment(name)
	if err := s.site().Give(name, s.machine.InstanceURL, e); err != nil {
		return err
	}
	config := core.Declaration{Runtime: &commonly.Runtime{Adapter: adapter}, Environment: readable(e)}
	_, err := s.server.AddSeat(ctx, s.owner, core.Install{AgentName: name, PodID: podID, Config: config}, s.machine.ID)
	return err
}

// redeclare replaces only what flags can say, and only if they have changed, so
// that edits in the console last.
func (s *setup) redeclare(ctx context.Context, name, agentID string) error {
	seat, err := s.server.Seat(ctx, s.owner, agentID)
	if err != nil {
		return err
	}
	want := s.Coding.environment(name)
	given, err := s.site().Given(name, s.machine.InstanceURL)
	if err != nil {
		return err
	}
	e, _ := environment.ParseStored([]byte(seat.Environment)) // one that cannot be read is replaced
	switch {
	case !e.HasRepository():
		e = want
	case want.Equal(given):
		return nil
	default:
		network := &e.Sandbox.Network
		e.Repository, e.Secrets, network.AllowHosts, network.AllowRegistries = want.Repository, want.Secrets, s.Coding.Hosts, s.Coding.Registries
	}
	if err := s.server.Declare(ctx, s.owner, seat.Identity, core.Declaration{Environment: readable(e)}); err != nil {
		return err
	}
	return s.site().Give(name, s.machine.InstanceURL, want)
}

func readable(e *environment.Environment) json.RawMessage {
	text, _ := json.MarshalIndent(e, "", "  ") // it came from flags or from the parser
	return text
}
