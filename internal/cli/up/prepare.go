package up

import (
	"context"
	"net/http"
	"slices"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/dirs"
)

const stub = "stub"

// prepare makes whatever is missing of the owner, the machine, the first pod
// and its seats.
func prepare(ctx context.Context, config Config, server *hub.Server, machine daemon.Machine) (ready Ready, err error) {
	if machine.ID != "" {
		if _, err := server.Authenticate(ctx, store.DaemonToken, machine.Token); err != nil {
			if core.AsRefusal(err).Status == http.StatusUnauthorized {
				err = registeredElsewhere(config.Dirs, machine)
			}
			return ready, err
		}
	}
	owner, err := server.Owner(ctx, config.Env.Get("USER"), "owner")
	if err != nil {
		return ready, err
	}
	fresh := machine.ID == ""
	if fresh {
		if machine, err = register(ctx, config.Dirs, server, owner.User); err != nil {
			return ready, err
		}
	}
	pod, err := firstPod(ctx, server, owner)
	if err != nil {
		return ready, err
	}
	for _, name := range installed(config.Env) {
		if err := addSeat(ctx, server, owner, name, pod.ID, machine.ID); err != nil {
			return ready, err
		}
	}
	described, err := server.Pod(ctx, owner, pod.ID)
	if err != nil {
		return ready, err
	}
	if fresh {
		if err := placeHomeless(ctx, server, owner, described, machine.ID); err != nil {
			return ready, err
		}
	}
	link, err := server.NewLink(ctx, owner.User.Name)
	ready = Ready{URL: server.LocalURL(), Link: server.LocalURL() + hub.LinkPath + link, Machine: machine.Name, Pod: pod.Name}
	for _, m := range described.Members {
		if m.Bot {
			ready.Seats = append(ready.Seats, m.Handle)
		}
	}
	return ready, err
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
	return daemon.Register(ctx, d, client, "")
}

func firstPod(ctx context.Context, server *hub.Server, owner core.Caller) (store.Pod, error) {
	pods, _, err := server.PodNames(ctx, owner)
	if err != nil {
		return store.Pod{}, err
	}
	if i := slices.IndexFunc(pods, func(p store.Pod) bool { return p.CreatorID == owner.User.ID }); i >= 0 {
		return pods[i], nil
	}
	pod, err := server.CreatePod(ctx, owner, core.NewPod{Name: "General", Description: "Mention a seat to talk to it", Type: "team", JoinPolicy: core.JoinInviteOnly})
	return pod.Pod, err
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

// addSeat declares no environment, so the daemon gives the seat its baseline.
// A name that was ever used is left alone: a removed seat stays removed.
func addSeat(ctx context.Context, server *hub.Server, owner core.Caller, adapter, podID, machineID string) error {
	if used, err := server.NameUsed(ctx, adapter); used || err != nil {
		return err
	}
	install := core.Install{AgentName: adapter, PodID: podID, Config: core.Declaration{Runtime: &commonly.Runtime{Adapter: adapter}}}
	_, err := server.AddSeat(ctx, owner, install, machineID)
	return err
}

// placeHomeless is for a start over: when the last machine was revoked, the
// owner's seats in the pod were left on none.
func placeHomeless(ctx context.Context, server *hub.Server, owner core.Caller, pod core.Pod, machineID string) error {
	for _, m := range pod.Members {
		if !m.Bot {
			continue
		}
		seat, err := server.Seat(ctx, owner, m.UserID)
		if err == nil && seat.OwnerID == owner.User.ID && seat.MachineID == "" {
			_, err = server.Request(ctx, owner, seat.Identity, machineID)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
