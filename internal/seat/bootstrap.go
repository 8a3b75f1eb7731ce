package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
)

// FindOrBootstrap reads a seat. If it has no record and COMMONLY_AGENT_TOKEN is
// set, it makes one from that token and COMMONLY_API_URL. The adapter may be empty.
func (site Site) FindOrBootstrap(ctx context.Context, name, adapterName string) (*Seat, error) {
	s, err := site.Find(name)
	token := site.Env.Get(environment.VarAgentToken)
	if err == nil && adapterName != "" && adapterName != s.Adapter {
		return nil, fmt.Errorf("%s runs %s; to change that, attach it again", s.Key, s.Adapter)
	}
	if !errors.Is(err, ErrNotFound) || token == "" {
		return s, err
	}
	client, err := commonly.New(site.Env.Get(environment.VarAPIURL), token)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", environment.VarAPIURL, err)
	}
	list, err := client.Installations(ctx)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", environment.VarAgentToken, err)
	}
	if s, err = site.Open(list.Identity, client.URL()); err != nil {
		return nil, err
	}
	if name != s.AgentName && name != s.Key {
		return nil, fmt.Errorf("%s belongs to %s, not to %q", environment.VarAgentToken, s.Key, name)
	}
	pod, err := site.leastPrivatePod(ctx, client.URL(), list.Installations)
	if err != nil {
		return nil, err
	}
	for _, installation := range list.Installations {
		adapterName = cmp.Or(adapterName, installation.RuntimeAdapter)
	}
	adapter, err := site.Adapter(adapterName)
	if err != nil {
		return nil, err
	}
	if s, err = s.inPod(adapter, nil, pod); err != nil {
		return nil, err
	}
	s.Token = token
	return s, site.Save(s)
}

// leastPrivatePod returns a pod that may be public if there is one, and else the first.
func (site Site) leastPrivatePod(ctx context.Context, instanceURL string, installations []commonly.Installation) (commonly.Pod, error) {
	var found commonly.Pod
	for i, installation := range installations {
		visibility, err := site.visibility(ctx, instanceURL, installation)
		pod := commonly.Pod{ID: installation.PodID, Name: installation.PodName, Visibility: visibility}
		if err != nil || visibility.Public() || !visibility.Known() {
			return pod, err
		}
		if i == 0 {
			found = pod
		}
	}
	return found, nil
}

// Adapter returns exactly the named adapter if its CLI is installed, or with
// no name the first agent that is.
func (site Site) Adapter(name string) (*agent.Adapter, error) {
	if name != "" {
		adapter, err := agent.Lookup(name)
		if err != nil {
			return nil, err
		}
		return adapter, adapter.Installed(site.Env)
	}
	for _, name := range agent.Names() {
		if adapter, err := site.Adapter(name); err == nil && adapter.TakesMCP {
			return adapter, nil
		}
	}
	return nil, errors.New("no adapter was named, and no agent CLI is on PATH; install claude, codex or pi")
}
