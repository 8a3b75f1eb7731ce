package up

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/dirs"
)

const stub = "stub"

// A setup is one pass over what up needs.
type setup struct {
	Config
	server  *hub.Server
	state   state
	machine daemon.Machine
	owner   core.Caller
}

func (s *setup) site() seat.Site { return seat.Site{Dirs: s.Dirs, Env: s.Env} }

// prepare makes whatever is missing of the owner, the machine, the pods and
// their seats.
func prepare(ctx context.Context, config Config, server *hub.Server) (ready Ready, err error) {
	s := &setup{Config: config, server: server}
	if s.state, err = readState(s.Dirs); err != nil {
		return ready, err
	}
	if ready.Recovered, err = s.loadMachine(ctx); err != nil {
		return ready, err
	}
	if s.owner, err = server.Owner(ctx, s.Env.Get("USER"), "owner"); err != nil {
		return ready, err
	}
	if s.machine.ID == "" || ready.Recovered {
		if err := s.startOver(ctx); err != nil {
			return ready, err
		}
	}
	if s.state.MachineID != s.machine.ID {
		s.state.MachineID = s.machine.ID
		if err := s.state.save(s.Dirs); err != nil {
			return ready, err
		}
	}
	if s.Coding.Repo != "" {
		err = s.prepareProject(ctx)
	} else {
		err = s.prepareGeneral(ctx)
	}
	if err != nil {
		return ready, err
	}
	if ready.Pods, err = s.describePods(ctx); err != nil {
		return ready, err
	}
	link, err := server.NewLink(ctx, s.owner.User.Name)
	ready.URL, ready.Link, ready.Machine = server.LocalURL(), server.LocalURL()+hub.LinkPath+link, s.machine.Name
	return ready, err
}

// loadMachine reports whether the hub has revoked the machine that up registered.
func (s *setup) loadMachine(ctx context.Context) (revoked bool, err error) {
	if s.machine, err = daemon.LoadMachine(s.Dirs); errors.Is(err, daemon.ErrNotRegistered) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	switch _, err := s.server.Authenticate(ctx, store.DaemonToken, s.machine.Token); {
	case err == nil || core.AsRefusal(err).Status != http.StatusUnauthorized:
		return false, err
	case s.machine.ID != s.state.MachineID:
		return false, registeredElsewhere(s.Dirs, s.machine)
	}
	return true, nil
}

// startOver registers the machine, and puts on it the owner's seats that the
// last one left on none.
func (s *setup) startOver(ctx context.Context) (err error) {
	last, _ := daemon.ReadStatus(s.Dirs) // without it, those in up's own pods still come back
	if s.machine, err = register(ctx, s.Dirs, s.server, s.owner.User); err != nil {
		return err
	}
	pods, err := s.ownPods(ctx)
	if err != nil {
		return err
	}
	seats, err := s.server.Seats(ctx, s.owner, "", daemon.MaxSeats)
	for _, one := range seats {
		inOwnPod := slices.ContainsFunc(one.Pods, func(p store.Pod) bool { return slices.Contains(pods, p.ID) })
		wasHere := slices.ContainsFunc(last.Seats, func(r daemon.SeatStatus) bool { return r.Identity == one.Identity })
		if one.OwnerID != s.owner.User.ID || one.MachineID != "" || len(one.Pods) == 0 || !wasHere && (!inOwnPod || s.attachedByHand(one.Identity)) {
			continue
		}
		if _, err := s.server.Request(ctx, s.owner, one.Identity, s.machine.ID); err != nil {
			return err
		}
	}
	return err
}

func (s *setup) attachedByHand(id commonly.Identity) bool {
	record, err := s.site().Open(id, s.machine.InstanceURL)
	return err == nil && record.Token != "" && record.MachineID == ""
}

// register also signs the command line in, unless it knows another instance.
func register(ctx context.Context, d dirs.Dirs, server *hub.Server, owner store.User) (daemon.Machine, error) {
	token, err := server.SignIn(ctx, owner, store.LoginToken, "usher up", 0)
	if err != nil {
		return daemon.Machine{}, err
	}
	client, err := commonly.New(server.LocalURL(), token)
	if err != nil {
		return daemon.Machine{}, err
	}
	if known, _ := login.Address(d, nil, ""); known == "" || known == client.URL() {
		if err := login.Save(d, login.Login{URL: client.URL(), Token: token, TokenType: "device", UserID: owner.ID, Username: owner.Name}); err != nil {
			return daemon.Machine{}, err
		}
	}
	return daemon.Replace(ctx, d, client, "")
}

// installed returns the agent CLIs on PATH, or else the stub.
func installed(env dirs.Environ) []string {
	names := slices.DeleteFunc(agent.Names(), func(name string) bool {
		adapter, err := agent.Lookup(name)
		return name == stub || err != nil || adapter.Installed(env) != nil
	})
	if len(names) == 0 {
		return []string{stub}
	}
	return names
}

// generalPod returns the id of the owner's first pod that is not a project's, or "".
func (s *setup) generalPod(ctx context.Context) (string, error) {
	pods, _, err := s.server.PodNames(ctx, s.owner)
	for _, pod := range pods {
		if pod.CreatorID == s.owner.User.ID && !slices.ContainsFunc(s.state.Projects, func(p project) bool { return p.PodID == pod.ID }) {
			return pod.ID, nil
		}
	}
	return "", err
}

// ownPods returns the ids of the pods that up looks after. Some may be gone.
func (s *setup) ownPods(ctx context.Context) (ids []string, err error) {
	general, err := s.generalPod(ctx)
	if general != "" {
		ids = append(ids, general)
	}
	for _, p := range s.state.Projects {
		ids = append(ids, p.PodID)
	}
	return ids, err
}

// prepareGeneral declares no environment, so the daemon gives each seat its
// baseline. A name that was ever used is left alone: a removed seat stays removed.
func (s *setup) prepareGeneral(ctx context.Context) error {
	podID, err := s.generalPod(ctx)
	if err == nil && podID == "" {
		var pod core.Pod
		pod, err = s.server.CreatePod(ctx, s.owner, core.NewPod{Name: "General", Description: "Mention a seat to talk to it", Type: "team", JoinPolicy: core.JoinInviteOnly})
		podID = pod.ID
	}
	if err != nil {
		return err
	}
	for _, adapter := range installed(s.Env) {
		used, err := s.server.NameUsed(ctx, adapter)
		if err == nil && !used {
			install := core.Install{AgentName: adapter, PodID: podID, Config: core.Declaration{Runtime: &commonly.Runtime{Adapter: adapter}}}
			_, err = s.server.AddSeat(ctx, s.owner, install, s.machine.ID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
