package egress

import (
	"context"
	"errors"
	"net"
	"strconv"
	"time"
)

// ServeDirect serves clients that believe they have connected to the server
// itself. destination says which that is. A refusal is a reset.
func (p *Proxy) ServeDirect(l net.Listener, destination func(net.Conn) (host string, port int, err error)) error {
	return p.clients.catch(func() error {
		return p.clients.accept(l, func(conn net.Conn) {
			overLimit := p.enter()
			defer p.leave()
			host, port, lost := destination(conn)
			t, err := newTarget(host, strconv.Itoa(port))
			client := newBufConn(conn)
			client.expectHead(requestTimeout)
			if lost != nil || err != nil || p.openTunnel(client, t, overLimit, nil) != nil {
				abort(conn)
			}
			client.release()
		})
	})
}

// AdmitName reports whether a program inside is to get an address for a
// normalised name. A name that no rule allows is refused like a connection, and
// is never looked up, so it cannot carry data out.
func (p *Proxy) AdmitName(ctx context.Context, name string) bool {
	const anyPort = 443 // for a rule that has none
	ports := p.cfg.Policy().PortsOf(name, anyPort)
	if len(ports) == 0 {
		_, refusal := checkName(p.cfg.Policy(), target{host: name})
		if refusal == nil { // each of its usual ports is denied, and another may not be
			return true
		}
		if refusal.wants == nil || p.cfg.Ask == nil || !p.cfg.Ask(ctx, name, 0) {
			p.report(target{host: name}, "", refusal)
			return false
		}
		ports = []int{anyPort}
	}
	// Under a wildcard, a client must still learn that a name does not exist, so
	// that it tries its next search domain. A company's proxy may know more names.
	if via, _ := p.upstreams().proxyFor(target{host: name, port: ports[0]}); via != nil {
		return true
	}
	_, err := p.lookup(ctx, name, 3*time.Second)
	missing, ok := errors.AsType[*net.DNSError](err)
	return !ok || !missing.IsNotFound
}

// Guard runs f, and reports a panic in it as one in a connection.
func (p *Proxy) Guard(f func()) {
	_ = p.clients.catch(func() error { f(); return nil })
}
