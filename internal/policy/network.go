package policy

import (
	"fmt"
	"net/netip"
	"slices"
)

type hostRule struct {
	HostPattern
	index int // into Policy.rules
}

func (p *Policy) settleHosts() {
	var allows, secrets, denies, imported []hostRule
	for i, r := range p.rules {
		if !r.Active() || r.Kind != Host && r.Kind != DenyHost && r.Kind != Secret {
			continue
		}
		pattern, _ := parseHost(r.Target) // normalise has checked it
		switch r.Kind {
		case Host:
			allows = append(allows, hostRule{pattern, i})
		case Secret:
			secrets = append(secrets, hostRule{pattern, i})
		default:
			if r.Imported {
				imported = append(imported, hostRule{pattern, i})
			} else {
				denies = append(denies, hostRule{pattern, i})
			}
		}
	}
	// A deny in an agent's settings is for its commands, not for its own provider.
	var spared []hostRule
	secrets = slices.DeleteFunc(secrets, func(s hostRule) bool {
		stops := func(deny hostRule) bool { return deny.Match(s.Host, s.Port) }
		if p.rules[s.index].Origin != Builtin || !slices.ContainsFunc(imported, stops) || slices.ContainsFunc(denies, stops) {
			return false
		}
		spared = append(spared, s)
		return true
	})
	p.hosts = slices.Concat(denies, spared, imported) // first, since denies always win
	denies = append(denies, imported...)
next:
	for _, allow := range append(allows, secrets...) { // a secret decides only where nothing allows more
		for _, deny := range denies {
			if deny.Match(allow.Host, allow.Port) {
				p.overrule(allow.index, fmt.Sprintf("%s is denied (%s)", deny.HostPattern, p.rules[deny.index].Source))
				continue next
			}
		}
		p.hosts = append(p.hosts, allow)
	}
}

// NoRule is the reason for refusing a host that is neither allowed nor denied.
const NoRule = "no rule allows it"

// CanConnect decides by name alone whether the sandbox may reach a host.
// The proxy still has to judge the address that the name resolves to.
func (p *Policy) CanConnect(host string, port int) Decision {
	name, err := NormalHost(host)
	if err != nil {
		return Decision{Reason: fmt.Sprintf("%q is not a host: %v", host, err)}
	}
	for _, h := range p.hosts {
		if !h.Match(name, port) {
			continue
		}
		rule := p.rules[h.index]
		if rule.Kind == DenyHost {
			return Decision{Rule: &rule, Reason: rule.Target + " is denied (" + rule.Source + ")", Hint: "to allow it, remove the rule at " + rule.Source}
		}
		if rule.Kind == Secret {
			reason := rule.Target + " is open only for the secret " + rule.Secret + " (" + rule.Source + ")"
			return Decision{Allowed: true, Rule: &rule, Reason: reason, Hint: "to allow other requests too, run: usher allow-host " + Quote(rule.Target)}
		}
		return Decision{Allowed: true, Rule: &rule, Reason: rule.Target + " is allowed (" + rule.Source + ")", Hint: "to deny it, list it under sandbox.network.deniedDomains"}
	}
	return Decision{Reason: NoRule, Hint: p.AllowHostHint(name, port)}
}

// PortsOf returns the ports at which a normalised host may be reached. For a
// rule with no port, it tries the usual ones.
func (p *Policy) PortsOf(host string, usual ...int) (ports []int) {
	for _, h := range p.hosts {
		tried := usual
		if h.Port != 0 {
			tried = []int{h.Port}
		}
		for _, port := range tried {
			if h.Match(host, port) && !slices.Contains(ports, port) && p.CanConnect(host, port).Allowed {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// AllowHostHint names the command that allows a normalised host.
func (p *Policy) AllowHostHint(host string, port int) string {
	return p.grantHint("allow-host", HostPattern{host, port}.String(), func(r Rule) bool {
		pattern, err := parseHost(r.Target)
		return r.Kind == Host && err == nil && pattern.Match(host, port)
	})
}

// AddressRule returns the rule that names this very address, a DenyHost rule
// before a Host rule, or nil. "localhost" names 127.0.0.1 and ::1.
func (p *Policy) AddressRule(addr netip.AddrPort) *Rule {
	text := addr.Addr().Unmap().String()
	local := text == "127.0.0.1" || text == "::1"
	for _, h := range p.hosts {
		if p.rules[h.index].Kind == Secret {
			continue // it opens the address to no other name
		}
		if (h.Host == text || local && h.Host == "localhost") && (h.Port == 0 || h.Port == int(addr.Port())) {
			rule := p.rules[h.index]
			return &rule
		}
	}
	return nil
}
