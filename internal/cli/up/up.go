// Package up runs a hub and this machine's daemon in one process, and gives a
// first start everything that it needs to answer a mention. Each step looks
// for what an earlier run has left, so a run can be stopped anywhere and resumed.
package up

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"syscall"

	"github.com/usher/usher/internal/hub"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

// Config says whose machine this is.
type Config struct {
	Dirs dirs.Dirs
	Env  dirs.Environ
	// Listen is the hub's address. Empty means that of the last run, else the usual one.
	Listen          string
	Coding          Coding
	HubLog, SeatLog *slog.Logger
}

// Run serves until ctx ends. It calls ready once the hub answers, and again
// whenever the machine was revoked and has been registered anew.
func Run(ctx context.Context, config Config, ready func(Ready)) (err error) {
	if config.Coding.Repo != "" {
		if err := config.Coding.check(ctx, config); err != nil {
			return err
		}
	}
	machine, err := daemon.LoadMachine(config.Dirs)
	if err != nil && !errors.Is(err, daemon.ErrNotRegistered) {
		return err
	}
	server, err := openHub(ctx, config, machine)
	if err != nil {
		return err
	}
	// The hub outlives the daemon, which hands back its events as it stops.
	serving, stopHub := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stopDaemon := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		served <- panics.Catch(func() error { return server.Serve(serving) })
		stopDaemon()
	}()
	defer func() {
		stopHub()
		err = errors.Join(err, <-served, server.Close())
	}()
	var revoked error
	for {
		running, err := prepare(ctx, config, server)
		if err != nil {
			return err
		}
		if revoked != nil && !running.Recovered {
			return revoked // another try would end the same way
		}
		ready(running)
		if revoked = daemon.Run(ctx, daemon.Config{Dirs: config.Dirs, Env: config.Env, Log: config.SeatLog}); !errors.Is(revoked, daemon.ErrRevoked) {
			return revoked
		}
	}
}

// openHub keeps the port of the last run, as the seats' records name it.
func openHub(ctx context.Context, config Config, machine daemon.Machine) (*hub.Server, error) {
	c := hub.Config{Listen: config.Listen, DB: hub.DefaultDB(config.Dirs), Log: config.HubLog}
	if machine.ID == "" {
		if c.Listen != "" {
			return hub.Open(ctx, c)
		}
		c.Listen = hub.DefaultListen
		server, err := hub.Open(ctx, c)
		if errors.Is(err, syscall.EADDRINUSE) {
			c.Listen = "127.0.0.1:0"
			return hub.Open(ctx, c)
		}
		return server, err
	}
	last, err := url.Parse(machine.InstanceURL)
	if _, missing := os.Stat(c.DB); err != nil || missing != nil || last.Scheme != "http" || net.ParseIP(last.Hostname()) == nil {
		return nil, registeredElsewhere(config.Dirs, machine)
	}
	if host, port, _ := net.SplitHostPort(c.Listen); c.Listen == "" {
		c.Listen = last.Host
	} else if port == "0" {
		c.Listen = net.JoinHostPort(host, last.Port())
	}
	server, err := hub.Open(ctx, c)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is in use; if `usher up` is running already, `usher hub link --url %s` gives a new link to its console", c.Listen, machine.InstanceURL)
	}
	if err == nil && server.LocalURL() != machine.InstanceURL {
		return nil, errors.Join(fmt.Errorf("this machine's seats know the hub as %s; leave out --listen, or keep that port", machine.InstanceURL), server.Close())
	}
	return server, err
}

func registeredElsewhere(d dirs.Dirs, m daemon.Machine) error {
	return fmt.Errorf("this machine is registered at %s, and not with the hub that `usher up` keeps; use `usher daemon run`, set USHER_HOME to a new directory, or start over by removing %s/daemon/machine.json",
		m.InstanceURL, d.Short(d.State))
}
