package egress

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/publicsuffix"

	"github.com/usher/usher/internal/policy"
)

// A target is where a client wants to go.
type target struct {
	host   string // normalised
	port   int
	plain  bool // for HTTP requests that usher forwards, not for a tunnel
	chosen bool // by the user, as the host of a key or a secret, so only a deny stops it
	route  bool // the upstream of a model's key, which the denies in an agent's own settings spare
}

func newTarget(host, port string) (target, error) {
	name, err := policy.NormalHost(host)
	if err != nil {
		return target{}, fmt.Errorf("%.100q is not a host: %w", host, err)
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return target{}, errors.New("the port must be a number from 1 to 65535")
	}
	return target{host: name, port: int(number)}, nil
}

// urlTarget returns the server of a URL, whose scheme gives the default port.
func urlTarget(u *url.URL) (target, error) {
	port := u.Port()
	if port == "" {
		switch u.Scheme {
		case "http", "ws":
			port = "80"
		case "https":
			port = "443"
		case "socks5", "socks5h":
			port = "1080"
		}
	}
	return newTarget(u.Hostname(), port)
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

// isModel reports whether t is for an agent's own requests to its provider.
func (t target) isModel(pol *policy.Policy) bool {
	rule := pol.CanConnect(t.host, t.port).Rule
	return t.route || t.chosen && rule != nil && rule.Kind == policy.Secret && rule.Origin == policy.Builtin
}

// checkName applies the host rules. It comes before any DNS lookup,
// so a refused name cannot carry data out through DNS.
func checkName(pol *policy.Policy, t target) (policy.Decision, *failure) {
	d := pol.CanConnect(t.host, t.port)
	switch {
	case t.chosen && !d.Allowed && (d.Rule == nil || t.route && d.Rule.Imported):
		return policy.Decision{Allowed: true, Reason: "it is the model's provider"}, nil
	case !d.Allowed && d.Rule == nil:
		return d, blocked(t, d.Reason, d.Hint).wanting(t.host, t.port)
	case !d.Allowed:
		return d, blocked(t, d.Reason, d.Hint)
	case !t.chosen && onlyForSecrets(d):
		reason := "it is open only for the secret " + d.Rule.Secret
		if t.plain {
			reason += ", which is never sent over plain HTTP"
		}
		return d, blocked(t, reason, pol.AllowHostHint(t.host, t.port)).wanting(t.host, t.port)
	}
	return d, nil
}

// Decide says what the proxy would do with a normalised host, as far as that
// is known without looking its name up.
func Decide(pol *policy.Policy, host string, port int) policy.Decision {
	p, _ := NewProxy(Config{Policy: func() *policy.Policy { return pol }}) // it fails only without a policy
	return p.decide(target{host: host, port: port})
}

func (p *Proxy) decide(t target) policy.Decision {
	pol := p.cfg.Policy()
	d := pol.CanConnect(t.host, t.port)
	if !d.Allowed || fixedAddrs(t.host) == nil {
		return d
	}
	t.chosen = p.secretHostFor(t) != nil || onlyForSecrets(d)
	if _, refusal := p.permitted(p.clients.ctx, pol, t); refusal != nil {
		return policy.Decision{Reason: refusal.reason, Hint: refusal.hint}
	}
	return d
}

// checkAddress applies the address rules to one address of the target.
func (p *Proxy) checkAddress(pol *policy.Policy, t target, addr netip.Addr) *failure {
	rule := pol.AddressRule(netip.AddrPortFrom(addr, uint16(t.port)))
	if rule != nil && rule.Kind == policy.DenyHost && (!rule.Imported || !t.isModel(pol)) {
		return blocked(t, fmt.Sprintf("it leads to %s, which is denied (%s)", addr, rule.Source), "to allow it, remove the rule at "+rule.Source)
	}
	if rule != nil || t.chosen {
		return nil
	}
	class := classify(addr)
	if class == "" {
		own, err := p.own.contains(addr)
		if err != nil {
			return unreachable(t, err)
		}
		if !own {
			return nil
		}
		class = "an address of this machine"
	}
	reason := "it is " + class
	if addr.String() != t.host {
		reason = fmt.Sprintf("it resolves to %s, %s", addr, class)
	}
	return blocked(t, reason+", and no rule lists that address", pol.AllowHostHint(addr.String(), t.port)).wanting(addr.String(), t.port)
}

// checkUnresolved decides on a name that only the upstream proxy can look up.
// A rule that names it is enough; "*" covers only what could be a public name.
func checkUnresolved(pol *policy.Policy, t target) *failure {
	dot := strings.LastIndexByte(t.host, '.')
	// The label before it makes wildcard entries of the list match too.
	if _, public := publicsuffix.PublicSuffix("x." + t.host[dot+1:]); t.chosen || public && dot > 0 && !strings.HasSuffix(t.host, ".arpa") {
		return nil
	}
	for _, rule := range pol.Active(policy.Host) {
		if h, err := policy.ParseHost(rule.Target); err == nil && h.Host != "*" && h.Match(t.host, t.port) {
			return nil
		}
	}
	return blocked(t, "it is not a public name, and * covers only public hosts", pol.AllowHostHint(t.host, t.port))
}

// permitted resolves t once and returns the addresses that may be dialled.
func (p *Proxy) permitted(ctx context.Context, pol *policy.Policy, t target) ([]netip.Addr, *failure) {
	addrs, err := p.lookup(ctx, t.host, lookupTimeout)
	if err != nil {
		return nil, unreachable(t, err)
	}
	var good []netip.Addr
	var first *failure
	for _, addr := range addrs {
		if refusal := p.checkAddress(pol, t, addr); refusal == nil {
			good = append(good, addr)
		} else if first == nil {
			first = refusal
		}
	}
	if len(good) == 0 {
		return nil, first
	}
	return good, nil
}

// checkAddresses is for when usher does not choose among addrs, so all must pass.
func (p *Proxy) checkAddresses(pol *policy.Policy, t target, addrs []netip.Addr) *failure {
	if len(addrs) == 0 {
		return checkUnresolved(pol, t)
	}
	for _, addr := range addrs {
		if refusal := p.checkAddress(pol, t, addr); refusal != nil {
			return refusal
		}
	}
	return nil
}

// checkConn makes the decision again for a connection that is already open.
func (p *Proxy) checkConn(pol *policy.Policy, l *serverConn) *failure {
	if _, refusal := checkName(pol, l.target); refusal != nil {
		return refusal
	}
	return p.checkAddresses(pol, l.target, l.addrs)
}

// fixedAddrs returns the addresses of a host that needs no lookup, or nil.
func fixedAddrs(host string) []netip.Addr {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}
	}
	if host == "localhost" {
		return []netip.Addr{loopback, netip.IPv6Loopback()}
	}
	return nil
}

// lookup returns at least one address, each in the form that rules use.
func (p *Proxy) lookup(ctx context.Context, host string, timeout time.Duration) ([]netip.Addr, error) {
	if addrs := fixedAddrs(host); addrs != nil {
		return addrs, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	found, err := p.cfg.Resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Name: host, Err: "no such host", IsNotFound: true}
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap().WithZone("")
	}
	return addrs, nil
}
