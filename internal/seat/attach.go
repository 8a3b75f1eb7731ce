package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/printable"
)

// An Attachment asks for a seat that the operator starts by hand.
type Attachment struct {
	Instance        string // an address or a saved key; "" for the active one
	Adapter, Name   string
	Display         string
	Pod             string // an id, or the name of one of the user's pods
	EnvironmentFile string
}

// Attach installs an agent in a pod and saves its record. All that can be
// checked is checked before the server is changed. The environment stays on
// this machine, as it may hold secrets.
func (site Site) Attach(ctx context.Context, a Attachment) (*Seat, []string, error) {
	adapter, err := agent.Lookup(a.Adapter)
	if err != nil {
		return nil, nil, err
	}
	e, err := readEnvironment(a.EnvironmentFile)
	if err != nil {
		return nil, nil, err
	}
	user, err := login.Client(site.Dirs, site.Env, a.Instance)
	if err != nil {
		return nil, nil, err
	}
	s, err := site.Open(commonly.Identity{AgentName: a.Name}, user.URL())
	if err != nil {
		return nil, nil, err
	}
	unlock, err := site.lock(s.Key) // a new token would cut off a running seat
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	pod, err := findPod(ctx, user, a.Pod)
	if err != nil {
		return nil, nil, login.Advise(err)
	}
	if e != nil {
		site.reclaim(s)
	}
	if s, err = s.inPod(adapter, e, pod); err != nil {
		return nil, nil, err
	}
	notes, err := site.tryOut(ctx, s)
	if err != nil {
		return nil, nil, err
	}
	s, err = site.install(ctx, user, s, adapter, cmp.Or(a.Display, a.Name))
	return s, notes, login.Advise(err)
}

// reclaim drops what another daemon chose for a seat.
func (site Site) reclaim(s *Seat) {
	if s.Notes.TakenOver {
		s.Environment, s.WorkspacePath, s.Notes.TakenOver = nil, site.workspace(s.Key), false
	}
}

func readEnvironment(file string) (*environment.Environment, error) {
	if file == "" {
		return nil, nil
	}
	data, err := jsonfile.Read(file)
	if err != nil {
		return nil, err
	}
	e, err := environment.Parse(data)
	if problems, ok := errors.AsType[environment.Problems](err); ok {
		return nil, errors.New(problems.In(file))
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	return e.Anchor(dir), err
}

func findPod(ctx context.Context, user *commonly.Client, nameOrID string) (commonly.Pod, error) {
	pod, err := user.Pod(ctx, nameOrID)
	if err == nil {
		pod.ID = cmp.Or(pod.ID, nameOrID)
		return pod, nil
	}
	pods, _ := user.Pods(ctx) // the first error says more
	var choices []string
	for _, p := range pods {
		choices = append(choices, p.Name+" ("+p.ID+")")
	}
	pods = slices.DeleteFunc(pods, func(p commonly.Pod) bool { return !strings.EqualFold(p.Name, nameOrID) })
	switch {
	case len(pods) == 1:
		return pods[0], nil
	case len(pods) > 1 || choices != nil && commonly.AsError(err).Status == http.StatusNotFound:
		return pod, fmt.Errorf("%d pods are named %q; give the name or id of one of yours: %s", len(pods), nameOrID, printable.Line(strings.Join(choices, ", ")))
	default:
		return pod, fmt.Errorf("cannot tell whether the pod is public, so nothing was attached: %w", err)
	}
}

// inPod returns the seat as it will be in a pod. With no environment given,
// it keeps the one it has, or gets a jail that suits the pod.
func (s *Seat) inPod(adapter *agent.Adapter, e *environment.Environment, pod commonly.Pod) (*Seat, error) {
	s = new(*s)
	s.Adapter, s.PodID = adapter.Name, pod.ID
	open := pod.Public() || !pod.Known()
	derived := false
	switch {
	case e != nil:
	case s.Environment != nil && open && s.Environment.Sandbox.Trust == "":
		return nil, fmt.Errorf("%s is attached without public trust and %q is public; pass --env with the environment that it should have there", s.Key, printable.Line(pod.Name))
	case s.Environment != nil:
		e, derived = s.Environment, s.Derived()
	case adapter.TakesMCP && open:
		e = &environment.Environment{Sandbox: environment.Sandbox{Trust: environment.TrustPublic}}
	case adapter.TakesMCP:
		e = &environment.Environment{Sandbox: environment.Sandbox{Mode: environment.ModeWorkspace}}
	}
	s = s.WithEnvironment(e, derived)
	return s, checkPod(s, pod.Name, pod.Visibility)
}

// tryOut builds the seat's jail and starts its CLI there. It returns what the
// operator should know.
func (site Site) tryOut(ctx context.Context, s *Seat) ([]string, error) {
	sp, sb, err := site.open(ctx, s, nil)
	if err != nil {
		return nil, err
	}
	defer sb.Close()
	var notes []string
	if s.declaration().Unconfined() {
		notes = append(notes, "this seat is not confined, because its environment declares no sandbox; to confine it, "+confineHint)
	}
	notes = append(notes, warnings(sb, sb.Report())...)
	if sp.adapter.Command() == nil {
		return notes, nil
	}
	version, err := sb.CheckAgent(ctx, sp.turn.Public)
	if version != sp.adapter.Tested {
		notes = append(notes, fmt.Sprintf("%s is at version %s; usher was tested with %s", sp.adapter.Name, version, sp.adapter.Tested))
	}
	return notes, err
}

func (site Site) install(ctx context.Context, user *commonly.Client, s *Seat, adapter *agent.Adapter, display string) (*Seat, error) {
	const version = "1.0.0"
	// This also fails when the name is published already, so it counts only if Install misses the name.
	unpublished := user.Publish(ctx, commonly.Publication{DisplayName: display, Manifest: commonly.Manifest{
		Name: s.AgentName, Version: version, RuntimeType: adapter.RuntimeType, Description: "A " + adapter.Name + " seat run by usher.",
	}})
	id, err := user.Install(ctx, commonly.Install{
		AgentName: s.AgentName, InstanceID: s.InstanceID, PodID: s.PodID, DisplayName: display, Version: version,
		Config: commonly.Config{Runtime: &commonly.Runtime{RuntimeType: adapter.RuntimeType, Host: "byo", Adapter: adapter.Name}},
		Scopes: []string{"context:read", "messages:write", "memory:read", "memory:write"},
	})
	if commonly.AsError(err).Status == http.StatusNotFound && unpublished != nil {
		return nil, fmt.Errorf("the server would not register the name %s: %w", s.AgentName, unpublished)
	}
	id = commonly.Identity{AgentName: s.AgentName, InstanceID: cmp.Or(id.InstanceID, s.InstanceID)}
	fresh := err == nil
	if refusal := commonly.AsError(err); !fresh && (refusal.Status != http.StatusBadRequest || !strings.Contains(refusal.Message, "already installed")) {
		return nil, err
	}
	saved, err := site.mintAndSave(ctx, user, s, id)
	if err != nil && fresh {
		err = errors.Join(err, user.Uninstall(context.WithoutCancel(ctx), id, s.PodID))
	}
	return saved, err
}

// mintAndSave mints a token and saves the seat under the identity that the server chose.
func (site Site) mintAndSave(ctx context.Context, user *commonly.Client, s *Seat, id commonly.Identity) (*Seat, error) {
	var err error
	if !sameIdentity(id, s.Identity) {
		moved, err := site.Open(id, s.InstanceURL)
		if err != nil {
			return nil, err
		}
		site.reclaim(moved)
		moved.Adapter, moved.PodID, moved.Notes.TakenOver = s.Adapter, s.PodID, s.Notes.TakenOver
		s = moved.WithEnvironment(s.Environment, s.Derived())
	}
	if s.Token, err = user.MintToken(ctx, id, s.PodID); err != nil {
		return nil, err
	}
	return s, site.Save(s)
}
