// Package names serves the programs that ignore proxy variables. A resolver in
// the jail answers each allowed name with a stand-in address, and a connection
// to that address reaches the proxy, which is told the name.
package names

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
)

// A Network is a jail's own network, in which usher can make sockets.
type Network interface {
	Socket(family, kind, protocol int) (*os.File, error)
	Listen(port int) (net.Listener, error)
	Ended() <-chan struct{}
}

// standIns are the addresses that names get. They are loopback's, so they need no route.
func standIns() netip.Prefix { return netip.PrefixFrom(netip.AddrFrom4([4]byte{127, 128, 0, 0}), 16) }

// A Service answers for one sandbox.
type Service struct {
	Proxy  *egress.Proxy
	Policy func() *policy.Policy
	Config Config
	// Problem hears of a name or an address that cannot be served.
	Problem func(error)

	noRedirect bool // tests set it, as if the kernel had no nftables

	mu       sync.Mutex
	names    []string // by their address's place in standIns
	networks []*network
	closed   bool
}

// A network is a Network with what has been set up in it.
type network struct {
	Network
	ctx      context.Context
	end      context.CancelFunc
	redirect func() error // sets the redirect up, once
	routed   map[netip.Addr]bool
	bound    map[netip.AddrPort]bool
}

func (n *network) closeAtEnd(c io.Closer) { context.AfterFunc(n.ctx, func() { c.Close() }) }

func (s *Service) newNetwork(jail Network) *network {
	n := &network{Network: jail, routed: make(map[netip.Addr]bool), bound: make(map[netip.AddrPort]bool)}
	n.ctx, n.end = context.WithCancel(context.Background())
	n.redirect = sync.OnceValue(func() error { return s.startRedirect(n) })
	go func() {
		select {
		case <-jail.Ended():
			n.end()
		case <-n.ctx.Done():
		}
	}()
	return n
}

// Serve starts the resolver in a network. The rest waits for the first name.
func (s *Service) Serve(jail Network) error {
	n := s.newNetwork(jail)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		n.end()
		return nil
	}
	s.networks = append(slices.DeleteFunc(s.networks, func(old *network) bool { return old.ctx.Err() != nil }), n)
	if err := n.route(s.Config.Server); err != nil {
		return err
	}
	conn, err := listenUDP(jail, netip.AddrPortFrom(s.Config.Server, 53))
	if err != nil {
		return err
	}
	n.closeAtEnd(conn)
	go s.answerQueries(n, conn)
	return s.openAddresses(n)
}

// Update opens the addresses that the policy has come to name.
func (s *Service) Update() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var err error
	for _, n := range s.networks {
		if n.ctx.Err() == nil {
			err = errors.Join(err, s.openAddresses(n))
		}
	}
	return err
}

// Close ends the service.
func (s *Service) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, n := range s.networks {
		n.end()
	}
	return nil
}

// openAddresses catches the connections to each IPv4 address that a rule names.
func (s *Service) openAddresses(n *network) error {
	for r := range s.Policy().Each(policy.Host) {
		host, _ := policy.ParseHost(r.Target) // the policy has read it
		if addr, err := netip.ParseAddr(host.Host); err == nil && addr.Is4() && addr.IsGlobalUnicast() {
			if err := errors.Join(n.route(addr), s.catch(n, addr, host.Host)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (n *network) route(addr netip.Addr) error {
	if addr.IsLoopback() || n.routed[addr] {
		return nil
	}
	err := addLocalRoute(n, addr)
	n.routed[addr] = err == nil
	return err
}

// standIn returns a name's address, at which connections are then caught.
func (s *Service) standIn(n *network, name string) (netip.Addr, error) {
	const most = 10_000
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.Index(s.names, name)
	if i < 0 && len(s.names) == most {
		return netip.Addr{}, errors.New("the sandbox has looked up 10,000 names, which is the limit; restart it")
	} else if i < 0 {
		i, s.names = len(s.names), append(s.names, name)
	}
	bytes := standIns().Addr().As4()
	bytes[2], bytes[3] = byte((i+1)>>8), byte(i+1)
	addr := netip.AddrFrom4(bytes)
	return addr, s.catch(n, addr, name)
}

// hostAt returns the name that an address stands for, or else the address.
func (s *Service) hostAt(addr netip.Addr) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if bytes := addr.As4(); standIns().Contains(addr) {
		if i := int(bytes[2])<<8 + int(bytes[3]) - 1; i >= 0 && i < len(s.names) {
			return s.names[i]
		}
	}
	return addr.String()
}

func (s *Service) startRedirect(n *network) error {
	if s.noRedirect {
		return errors.ErrUnsupported
	}
	l, err := n.Listen(0)
	if err != nil {
		return err
	}
	if err := addRedirect(n, l.Addr().(*net.TCPAddr).AddrPort().Port()); err != nil {
		l.Close()
		return err
	}
	s.serveConnections(n, l, originalDestination)
	return nil
}

// catch leads a host's connections to the proxy. Without nftables that takes a
// listener for each port, so a rule with no port gets only the usual ones.
func (s *Service) catch(n *network, addr netip.Addr, host string) error {
	if n.redirect() == nil {
		return nil
	}
	const most = 1000
	for _, port := range s.Policy().PortsOf(host, 22, 80, 443, 3306, 5432, 6379, 9418, 27017) {
		at := netip.AddrPortFrom(addr, uint16(port))
		if n.bound[at] {
			continue
		} else if len(n.bound) == most {
			return errors.New("the sandbox has 1,000 ports open for names, which is the limit without nftables; restart it")
		}
		l, err := listenTCP(n, at)
		if err != nil {
			s.Problem(err) // a server inside has the port; the others may work
			continue
		}
		n.bound[at] = true
		s.serveConnections(n, l, func(net.Conn) (netip.AddrPort, error) { return at, nil })
	}
	return nil
}

func (s *Service) serveConnections(n *network, l net.Listener, destination func(net.Conn) (netip.AddrPort, error)) {
	n.closeAtEnd(l)
	go s.Proxy.ServeDirect(l, func(conn net.Conn) (string, int, error) { //nolint:errcheck // it ends when the listener is closed
		to, err := destination(conn)
		if err != nil {
			return "", 0, err
		}
		return s.hostAt(to.Addr()), int(to.Port()), nil
	})
}
