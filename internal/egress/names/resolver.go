package names

import (
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/usher/usher/internal/policy"
)

// A Config is what programs inside take from resolv.conf.
type Config struct {
	Server netip.Addr // the one that they ask first
	Search []string   // domains that they try after a name
}

// ParseConfig reads a resolv.conf, which may be empty.
func ParseConfig(text string) Config {
	var c Config
	for line := range strings.Lines(strings.ToLower(text)) {
		switch words := strings.Fields(line); {
		case len(words) < 2:
		case words[0] == "search" || words[0] == "domain":
			c.Search = words[1:]
		case words[0] == "nameserver" && !c.Server.IsValid():
			if addr, err := netip.ParseAddr(words[1]); err == nil && addr.Zone() == "" && !addr.IsUnspecified() {
				c.Server = addr.Unmap()
			}
		}
	}
	if !c.Server.IsValid() {
		c.Server = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return c
}

// maxQueries bounds those that wait, for a lookup or for the person. Clients
// send a dropped one again.
const maxQueries = 256

func (s *Service) answerQueries(n *network, conn net.PacketConn) {
	slots := make(chan struct{}, maxQueries)
	for packet := make([]byte, 512); ; {
		size, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var parser dnsmessage.Parser
		header, err := parser.Start(packet[:size])
		if err != nil || header.Response || len(slots) == maxQueries {
			continue
		}
		question, err := parser.Question()
		if err != nil {
			continue
		}
		slots <- struct{}{}
		go s.Proxy.Guard(func() {
			defer func() { <-slots }()
			reply := s.answer(n, question)
			reply.ID, reply.RecursionDesired = header.ID, header.RecursionDesired
			if data, err := reply.Pack(); err == nil {
				_, _ = conn.WriteTo(data, from) // the client has gone
			}
		})
	}
}

func (s *Service) answer(n *network, q dnsmessage.Question) dnsmessage.Message {
	reply := dnsmessage.Message{Header: dnsmessage.Header{Response: true, RecursionAvailable: true}, Questions: []dnsmessage.Question{q}}
	name, err := policy.NormalHost(strings.TrimSuffix(q.Name.String(), "."))
	switch {
	case err != nil || s.isIncidental(name):
		reply.RCode = dnsmessage.RCodeNameError
	case q.Type != dnsmessage.TypeA:
		// It has no other records, allowed or not. The question for its address decides.
	case !s.Proxy.AdmitName(n.ctx, name):
		reply.RCode = dnsmessage.RCodeNameError
	default:
		addr, err := s.standIn(n, name)
		if err != nil {
			s.Problem(err)
			reply.RCode = dnsmessage.RCodeServerFailure
			break
		}
		reply.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: 5}, Body: &dnsmessage.AResource{A: addr.As4()},
		}}
	}
	return reply
}

// isIncidental reports whether a name that no rule allows is one that resolvers
// ask for of their own accord, so that nobody needs to hear of its refusal.
func (s *Service) isIncidental(name string) bool {
	allowed := func(name string) bool { return len(s.Policy().PortsOf(name, 443)) > 0 }
	if allowed(name) {
		return false
	}
	own, _ := os.Hostname()
	isOwn := func(name string) bool { return strings.EqualFold(name, own) || name == "localhost" }
	return isOwn(name) || strings.HasSuffix(name, ".arpa") || strings.HasSuffix(name, ".localhost") || slices.ContainsFunc(s.Config.Search, func(domain string) bool {
		stem, searched := strings.CutSuffix(name, "."+strings.TrimSuffix(domain, "."))
		return searched && (strings.Contains(stem, ".") || allowed(stem) || isOwn(stem))
	})
}
