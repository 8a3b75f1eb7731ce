package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/dirs"
)

const seatsPerPod = 100

// A fleet is a real hub, and a real daemon that runs its stub seats.
type fleet struct {
	*world
	jailed bool // else the stubs declare no sandbox, and answer within the daemon
	dirs   dirs.Dirs
	owner  *commonly.Client
	pods   []string
	daemon *process
}

func seatName(i int) string { return fmt.Sprintf("seat%d", i) }

// withFleet calls use once every seat has introduced itself and is idle.
func (w *world) withFleet(seats int, jailed bool, use func(*fleet) ([]row, error)) ([]row, error) {
	hub, err := w.start(w.usher, "hub", "--listen", "127.0.0.1:0", "--db", filepath.Join(w.root, "hub.db"), "--open-registration")
	if err != nil {
		return nil, err
	}
	defer hub.stop()
	greeting, err := hub.ask("")
	if err != nil {
		return nil, err
	}
	f := &fleet{world: w, jailed: jailed}
	if err := f.signUp(strings.TrimSpace(greeting[strings.LastIndexByte(greeting, ' '):])); err != nil {
		return nil, err
	}
	if f.dirs, err = dirs.Find(w.env); err != nil {
		return nil, err
	}
	machine, err := daemon.Register(w.ctx, f.dirs, f.owner, "bench")
	for i := 0; i < seats && err == nil; i++ {
		err = f.addSeat(i, machine.MachineID)
	}
	if err != nil {
		return nil, err
	}
	if f.daemon, err = w.start(w.usher, "daemon", "run"); err != nil {
		return nil, err
	}
	defer f.daemon.stop()
	if err := f.settle(seats); err != nil {
		return nil, blame(f.daemon.cmd, err, f.daemon.stderr.String())
	}
	return use(f)
}

func (f *fleet) signUp(url string) error {
	anyone, err := commonly.New(url, "")
	if err != nil {
		return err
	}
	account := struct {
		commonly.Credentials
		Username string `json:"username"`
	}{commonly.Credentials{Email: "owner@example.com", Password: "made up for the benchmark"}, "owner"}
	if err := anyone.Do(f.ctx, http.MethodPost, "/api/auth/register", account, nil); err != nil {
		return err
	}
	session, err := anyone.Login(f.ctx, account.Credentials)
	f.owner = anyone.WithToken(session.Token)
	return err
}

func (f *fleet) addSeat(i int, machine string) error {
	if i%seatsPerPod == 0 {
		var pod commonly.Pod
		request := json.RawMessage(fmt.Sprintf(`{"name": "Pod %d", "type": "chat"}`, len(f.pods)))
		if err := f.owner.Do(f.ctx, http.MethodPost, "/api/pods", request, &pod); err != nil {
			return err
		}
		f.pods = append(f.pods, pod.ID)
	}
	config := commonly.Config{Runtime: &commonly.Runtime{RuntimeType: "webhook", Adapter: "stub"}}
	if f.jailed {
		config.Environment = json.RawMessage(`{"sandbox": {"trust": "public"}}`)
	}
	id, err := f.owner.Install(f.ctx, commonly.Install{AgentName: seatName(i), PodID: f.pods[i/seatsPerPod], Config: config})
	if err != nil {
		return err
	}
	return f.owner.Do(f.ctx, http.MethodPost, "/api/agent-binding/request", struct {
		commonly.Identity
		MachineID string `json:"machineId"`
	}{id, machine}, nil)
}

func (f *fleet) messages(pod string, limit int) (list []commonly.Message, err error) {
	err = f.owner.Do(f.ctx, http.MethodGet, fmt.Sprintf("/api/messages/%s?limit=%d", pod, limit), nil, &list)
	return list, err
}

// settle waits for as long as the seats' introductions keep coming.
func (f *fleet) settle(seats int) error {
	pause := 100 * time.Millisecond * time.Duration(len(f.pods)) // asking costs more with more pods
	for before, since := 0, time.Now(); ; time.Sleep(pause) {
		answered := 0
		for _, pod := range f.pods {
			list, err := f.messages(pod, 2*seatsPerPod) // the hub announces each seat too
			if err != nil {
				return err
			}
			for _, m := range list {
				if strings.HasPrefix(m.Content, "stub: ") {
					answered++
				}
			}
		}
		switch {
		case answered == seats && f.allIdle(seats) == nil:
			return nil
		case answered > before:
			before, since = answered, time.Now()
		case time.Since(since) > 3*time.Minute:
			return errors.Join(fmt.Errorf("stalled after %d of %d seats had answered", answered, seats), f.allIdle(seats))
		}
	}
}

// allIdle returns an error unless the daemon runs every seat as declared, and all are idle.
func (f *fleet) allIdle(seats int) error {
	status, err := daemon.ReadStatus(f.dirs)
	if err != nil {
		return err
	}
	for _, s := range status.Seats {
		if s.Phase != commonly.PhaseIdle || f.jailed && (s.Enforced == nil || s.Enforced.Trust != "public") {
			return fmt.Errorf("%s is %s, with %+v enforced: %s", s.Key, s.Phase, s.Enforced, s.LastError)
		}
	}
	if len(status.Seats) != seats {
		return fmt.Errorf("the daemon has %d of %d seats", len(status.Seats), seats)
	}
	return nil
}

func (f *fleet) daemonProc() string { return fmt.Sprintf("/proc/%d", f.daemon.cmd.Process.Pid) }
