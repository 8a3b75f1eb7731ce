package egress

import (
	"context"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/usher/usher/internal/policy"
)

// A serverConn is an open connection to a server, with what the decision rested on.
type serverConn struct {
	net.Conn
	proxy  *Proxy
	target target
	addrs  []netip.Addr   // the one dialled, or all that the upstream proxy may pick
	via    *upstreamProxy // set when the peer is an upstream proxy that awaits absolute URLs
	reused bool           // it has been idle, so the server may have closed it
}

// Close ends the connection and forgets it.
func (l *serverConn) Close() error {
	l.forget()
	return l.Conn.Close()
}

func (l *serverConn) forget() {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	delete(l.proxy.conns, l)
}

func (p *Proxy) openConns() []*serverConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.conns))
}

// openNow decides on t and connects to it, or takes an idle connection if reuse is set.
// Every protocol ends here. The text says which rule allowed the name.
func (p *Proxy) openNow(t target, reuse bool) (*serverConn, string, *failure) {
	pol := p.cfg.Policy()
	d, f := checkName(pol, t)
	if f != nil {
		return nil, "", f
	}
	if reuse {
		if l := p.idle.take(t); l != nil {
			if p.checkConn(pol, l) == nil {
				l.reused = true
				return l, d.Reason, nil
			}
			l.Close()
		}
	}
	l, f := p.connect(pol, t)
	return l, d.Reason, f
}

// connect reaches a target whose name pol allows.
func (p *Proxy) connect(pol *policy.Policy, t target) (*serverConn, *failure) {
	ctx, cancel := context.WithTimeout(p.clients.ctx, connectTimeout)
	defer cancel()
	l := &serverConn{proxy: p, target: t}
	via, err := p.upstreams().proxyFor(t)
	var f *failure
	switch {
	case err != nil:
		f = unreachable(t, err)
	case via != nil:
		f = l.dialThrough(ctx, pol, via)
	default:
		f = l.dialDirect(ctx, pol)
	}
	if f != nil {
		return nil, f
	}

	p.mu.Lock()
	p.conns[l] = struct{}{}
	p.mu.Unlock()
	// A Close or Recheck during the dial did not see this connection.
	if p.clients.ctx.Err() != nil {
		f = unreachable(t, net.ErrClosed)
	} else if now := p.cfg.Policy(); now != pol {
		f = p.checkConn(now, l)
	}
	if f != nil {
		l.Close()
		return nil, f
	}
	return l, nil
}

func (l *serverConn) dialDirect(ctx context.Context, pol *policy.Policy) *failure {
	addrs, f := l.proxy.permitted(ctx, pol, l.target)
	if f != nil {
		return f
	}
	conn, addr, err := l.proxy.dialAny(ctx, addrs, l.target.port)
	if err != nil {
		return unreachable(l.target, err)
	}
	l.Conn, l.addrs = conn, []netip.Addr{addr}
	return nil
}

// dialThrough gives the upstream proxy the name, since its own filter needs it.
// Behind such a proxy the lookup here often fails, which is no reason to stop.
func (l *serverConn) dialThrough(ctx context.Context, pol *policy.Policy, via *upstreamProxy) *failure {
	l.addrs, _ = l.proxy.lookup(ctx, l.target.host, 2*time.Second)
	if refusal := l.proxy.checkAddresses(pol, l.target, l.addrs); refusal != nil {
		return refusal
	}
	var err error
	if l.Conn, err = l.proxy.dialUpstream(ctx, via, l.target); err != nil {
		return unreachable(l.target, via.wrapError(err))
	}
	if via.forwards(l.target) {
		l.via = via
	}
	return nil
}
