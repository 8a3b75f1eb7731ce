package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/remote"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox/resolve"
)

func portsOf(p *policy.Policy) []policy.PortMap {
	return append(p.Ports(policy.Forward), p.Ports(policy.Publish)...)
}

// openPorts starts the relays of a launch. Only one sandbox can have a port, so
// one that was saved for the whole workspace is left out, with a warning.
// The secrets' ports are open inside already.
func (s *Sandbox) openPorts(secrets map[int]bool) error {
	s.relays, s.secretPorts = make(map[policy.PortMap]io.Closer), secrets
	s.onClose(func() error {
		s.locked(func() { s.closePorts(nil) })
		return nil
	})
	for _, m := range portsOf(s.Policy()) {
		if err := s.openPort(m); err != nil {
			without, optional := s.resolved.Load().WithoutSaved(m, err)
			if !optional {
				return err
			}
			s.resolved.Store(without)
		}
	}
	return nil
}

// changePorts makes the relays those of a resolution, or leaves them as they
// are. The caller holds s.changing.
func (s *Sandbox) changePorts(r *resolve.Resolution, remove bool) error {
	if s.ending.Load() {
		return remote.ErrGone
	}
	wanted := portsOf(r.Policy)
	if remove {
		s.closePorts(wanted)
		return nil
	}
	err := s.backend.Check(r.Policy)
	for _, m := range wanted {
		if err == nil && s.relays[m] == nil {
			err = s.openPort(m)
		}
	}
	if err != nil {
		s.closePorts(portsOf(s.Policy()))
	}
	return err
}

// closePorts ends every relay but these, with its connections.
func (s *Sandbox) closePorts(keep []policy.PortMap) {
	for m, relay := range s.relays {
		if !slices.Contains(keep, m) {
			relay.Close()
			delete(s.relays, m)
		}
	}
}

func (s *Sandbox) openPort(m policy.PortMap) error {
	if s.secretPorts[m.Outside] && m.Direction == policy.Publish {
		return fmt.Errorf("port %d is published, so the secret for it would be sent into the sandbox; keep one of the two", m.Outside)
	} else if s.secretPorts[m.Inside] && m.Inside == m.Outside {
		return nil
	} else if s.secretPorts[m.Inside] {
		return fmt.Errorf("port %d inside leads to the host of a secret; choose another", m.Inside)
	}
	for other := range s.relays {
		if other.Direction != m.Direction && other.Inside == m.Inside {
			return fmt.Errorf("port %d is both published and forwarded, which would be a loop; keep one", m.Inside)
		}
	}
	if m.Direction == policy.Forward {
		l, err := s.jail.Listen(m.Inside)
		if err != nil {
			return fmt.Errorf("forward port %d: %w", m.Inside, err)
		}
		s.relays[m] = egress.Relay(l, s.ReportPanic, func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", "localhost:"+strconv.Itoa(m.Outside))
		})
		return nil
	}
	if m.Inside == m.Outside && !Has(s.backend.Name(), jail.PrivateLoopback) {
		s.relays[m] = io.NopCloser(nil) // the server is on the machine's loopback itself
		return nil
	}
	l, err := net.Listen("tcp4", "127.0.0.1:"+strconv.Itoa(m.Outside))
	if err != nil {
		return fmt.Errorf("publish port %d: %w; stop what uses it, or choose another as OUTSIDE:%d", m.Outside, err, m.Inside)
	}
	s.relays[m] = egress.Relay(l, s.ReportPanic, func(ctx context.Context) (net.Conn, error) { return s.jail.Dial(ctx, m.Inside) })
	return nil
}
