package egress

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"slices"
	"time"
)

const (
	maxAttempts   = 8
	fallbackDelay = 250 * time.Millisecond
)

func systemResolve(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func systemDial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	var d net.Dialer
	if addr.Addr().IsLoopback() {
		d.KeepAlive = -1 // the peer cannot vanish, so spare the system calls
	}
	return d.DialContext(ctx, "tcp", addr.String())
}

// dialAny returns the first of addrs to answer. Each gets a head start on the
// next, so a family of addresses that is broken here costs only a moment.
func (p *Proxy) dialAny(ctx context.Context, addrs []netip.Addr, port int) (net.Conn, netip.Addr, error) {
	type attempt struct {
		conn net.Conn
		addr netip.Addr
		err  error
	}
	try := func(ctx context.Context, addr netip.Addr) attempt {
		a := attempt{addr: addr}
		a.err = p.clients.catch(func() (err error) {
			a.conn, err = p.cfg.Dial(ctx, netip.AddrPortFrom(addr, uint16(port)))
			return err
		})
		return a
	}
	if len(addrs) == 1 {
		a := try(ctx, addrs[0])
		return a.conn, a.addr, a.err
	}

	race, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan attempt)
	var firstErr error
	for waiting, running := dialOrder(addrs), 0; len(waiting) > 0 || running > 0; {
		var next <-chan time.Time
		if len(waiting) > 0 {
			go func(addr netip.Addr) {
				a := try(race, addr)
				select {
				case results <- a:
				case <-race.Done():
					if a.err == nil {
						a.conn.Close()
					}
				}
			}(waiting[0])
			waiting, running, next = waiting[1:], running+1, time.After(fallbackDelay)
		}
		select {
		case a := <-results:
			if a.err == nil {
				return a.conn, a.addr, nil
			}
			running, firstErr = running-1, cmp.Or(firstErr, a.err)
		case <-next:
		case <-ctx.Done():
			return nil, netip.Addr{}, ctx.Err()
		}
	}
	return nil, netip.Addr{}, firstErr
}

// dialOrder keeps the resolver's order, but puts the other family second.
func dialOrder(addrs []netip.Addr) []netip.Addr {
	order := slices.Clone(addrs)
	if i := slices.IndexFunc(order, func(a netip.Addr) bool { return a.Is4() != addrs[0].Is4() }); i > 1 {
		order = slices.Insert(slices.Delete(order, i, i+1), 1, addrs[i])
	}
	return order[:min(len(order), maxAttempts)]
}
