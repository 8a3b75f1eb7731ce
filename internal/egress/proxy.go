// Package egress is a sandbox's way out to the network: a proxy that lets
// through only what the policy allows and keeps secrets and model keys outside the
// jail, and relays for single ports.
package egress

import (
	"context"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
)

const (
	maxClients     = 1024     // connections and route requests being served at once
	maxHead        = 64 << 10 // bytes in the first line and headers of a message
	lookupTimeout  = 10 * time.Second
	connectTimeout = 30 * time.Second
	lingerTimeout  = time.Second      // for an answer to get through on a connection that is ending
	requestTimeout = 2 * time.Minute  // for a client to state its next request
	stallTimeout   = 15 * time.Minute // for a message, or a half-closed tunnel, to make progress
)

// An Event records one decision.
type Event struct {
	Host    string
	Port    int
	Allowed bool
	Reason  string
	Hint    string // for a refusal, how to allow it
	Secret  string // the names of the secrets that were sent
	Message string // set, in place of Reason, by the filter of a secret
	Push    *secret.Push
}

// Config is what a Proxy needs. Its functions are called concurrently.
type Config struct {
	Policy func() *policy.Policy // the policy in force
	Report func(Event)           // optional; it delays the connection, so keep it quick
	Panic  func(*panics.Error)   // optional; it gets each bug that ended a connection
	Env    dirs.Environ          // the variables outside, which may name an upstream proxy

	Hold *Hold // optional

	Secrets []secret.Secret
	Run     func(context.Context, secret.Command) (string, error) // lent to the secrets

	// Ask, if set, hears of a connection that only lacks a rule for this host. It
	// may wait, and returns true if the policy has the rule by then.
	Ask func(ctx context.Context, host string, port int) bool
	// Request, if set, takes the query of a RequestMethod. The context of its
	// reply ends when the client leaves.
	Request func(url.Values) (reply func(context.Context, io.Writer), err error)

	// Resolve and Dial replace the machine's network when they are set.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)
}

// A Proxy connects clients to the hosts that a policy allows.
type Proxy struct {
	cfg       Config
	clients   *group
	busy      atomic.Int64 // counts toward limit
	limit     int64
	upstreams func() *upstreams
	own       ownAddresses
	idle      idlePool

	roots        func() *x509.CertPool // for the servers that get a key or a secret
	transportsMu sync.Mutex
	transports   map[transportKey]*http.Transport

	secrets     []*heldSecret
	secretHosts map[target]*secretHost
	authority   *authority

	mu    sync.Mutex
	conns map[*serverConn]struct{}
}

// NewProxy returns a proxy. It reads and starts nothing until a client comes.
func NewProxy(cfg Config) (*Proxy, error) {
	if cfg.Policy == nil {
		return nil, errors.New("the proxy needs a policy")
	}
	if cfg.Report == nil {
		cfg.Report = func(Event) {}
	}
	if cfg.Resolve == nil {
		cfg.Resolve = systemResolve
	}
	if cfg.Dial == nil {
		cfg.Dial = systemDial
	}
	p := &Proxy{
		cfg:        cfg,
		clients:    newGroup(cfg.Panic),
		limit:      maxClients,
		upstreams:  sync.OnceValue(func() *upstreams { return readUpstreams(cfg.Env) }),
		own:        ownAddresses{list: net.InterfaceAddrs},
		conns:      make(map[*serverConn]struct{}),
		roots:      sync.OnceValue(func() *x509.CertPool { return loadRoots(cfg.Env) }),
		transports: make(map[transportKey]*http.Transport),
	}
	if len(cfg.Secrets) == 0 {
		return p, nil
	}
	return p, p.addSecrets()
}

// Serve answers HTTP, CONNECT and SOCKS5 clients on l, and closes l when it
// returns. After Close the result is nil.
func (p *Proxy) Serve(l net.Listener) error {
	return p.clients.catch(func() error { return p.clients.accept(l, p.serve) })
}

func (p *Proxy) serve(conn net.Conn) {
	client := newBufConn(conn)
	overLimit := p.enter()
	defer p.leave()

	client.expectHead(requestTimeout)
	switch first, err := client.r.Peek(1); {
	case err != nil:
	case first[0] == socksVersion:
		p.serveSOCKS(client, overLimit)
	case first[0] < '\n' || first[0] == tlsHandshake:
		// These never send the line that an HTTP parser would wait for.
		client.refuse(badRequest("this proxy speaks plain HTTP and SOCKS5; give its URL as http:// or socks5h://"))
	default:
		for p.serveHTTP(client, overLimit) {
			client.expectHead(requestTimeout)
		}
	}
	client.release()
}

const tlsHandshake = 0x16

// enter counts a client in, and reports whether that makes too many.
func (p *Proxy) enter() bool { return p.busy.Add(1) > p.limit }

func (p *Proxy) leave() { p.busy.Add(-1) }

// Recheck closes the connections that the policy no longer allows. Call it
// after each change; nothing more is sent on them once it returns. It never
// waits on a peer.
func (p *Proxy) Recheck() {
	pol := p.cfg.Policy()
	p.idle.drop()
	for _, l := range p.openConns() {
		if refusal := p.checkConn(pol, l); refusal != nil {
			abort(l)
			defer p.report(l.target, "", refusal) // once all are cut
		}
	}
}

// Close ends every listener and connection, and waits for their goroutines.
func (p *Proxy) Close() error {
	p.clients.stop()
	for _, l := range p.openConns() {
		abort(l)
	}
	p.clients.wait()
	p.idle.drop()
	return nil
}
