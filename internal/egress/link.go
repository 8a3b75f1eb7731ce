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

// A link is an open connection to a server, with what the decision rested on.
type link struct {
	net.Conn
	proxy  *Proxy
	target target
	addrs  []netip.Addr // the one dialled, or all that the company proxy may pick
	via    *hop         // set when the peer is a company proxy that awaits absolute URLs
	reused bool         // it has been idle, so the server may have closed it
}

// Close ends the connection and forgets it.
func (l *link) Close() error {
	l.forget()
	return l.Conn.Close()
}

func (l *link) forget() {
	l.proxy.mu.Lock()
	defer l.proxy.mu.Unlock()
	delete(l.proxy.links, l)
}

func (p *Proxy) openLinks() []*link {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.links))
}

// reach decides on t and connects to it, or takes an idle link if reuse is set.
// Every protocol ends here. The text says which rule allowed the name.
func (p *Proxy) reach(t target, reuse bool) (*link, string, *failure) {
	pol := p.cfg.Policy()
	d, f := judgeName(pol, t)
	if f != nil {
		return nil, "", f
	}
	if reuse {
		if l := p.idle.take(t); l != nil {
			if p.review(pol, l) == nil {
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
func (p *Proxy) connect(pol *policy.Policy, t target) (*link, *failure) {
	ctx, cancel := context.WithTimeout(p.clients.ctx, connectTimeout)
	defer cancel()
	l := &link{proxy: p, target: t}
	via, err := p.company().hopFor(t)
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
	p.links[l] = struct{}{}
	p.mu.Unlock()
	// A Close or Recheck during the dial did not see this link.
	if p.clients.ctx.Err() != nil {
		f = unreachable(t, net.ErrClosed)
	} else if now := p.cfg.Policy(); now != pol {
		f = p.review(now, l)
	}
	if f != nil {
		l.Close()
		return nil, f
	}
	return l, nil
}

func (l *link) dialDirect(ctx context.Context, pol *policy.Policy) *failure {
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

// dialThrough gives the company proxy the name, since its own filter needs it.
// Behind such a proxy the lookup here often fails, which is no reason to stop.
func (l *link) dialThrough(ctx context.Context, pol *policy.Policy, via *hop) *failure {
	l.addrs, _ = l.proxy.lookup(ctx, l.target.host, 2*time.Second)
	if no := l.proxy.judgeAll(pol, l.target, l.addrs); no != nil {
		return no
	}
	var err error
	if l.Conn, err = l.proxy.dialHop(ctx, via, l.target); err != nil {
		return unreachable(l.target, via.blame(err))
	}
	if via.forwards(l.target) {
		l.via = via
	}
	return nil
}
