package egress

import (
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
)

func TestEveryProtocolGetsTheSameDecision(t *testing.T) {
	server := httpServer(t, hello)
	for _, c := range []struct {
		name, rules, host, resolvesTo string
		refusal, hint                 string // empty when allowed
		noLookup                      bool
	}{
		{name: "listed", rules: "a.example", host: "a.example", resolvesTo: publicIP},
		{name: "other spelling", rules: "a.example", host: "A.Example.", resolvesTo: publicIP},
		{name: "subdomain", rules: "*.example:80", host: "a.example", resolvesTo: publicIP},
		{name: "any public host", rules: "*", host: "a.example", resolvesTo: "2001:db8::1"},
		{name: "public address", rules: "*", host: publicIP, noLookup: true},
		{name: "listed private address", rules: "10.0.0.5:80", host: "10.0.0.5", noLookup: true},
		{name: "name and its private address", rules: "a.example 10.0.0.5", host: "a.example", resolvesTo: "10.0.0.5"},
		{name: "listed localhost", rules: "localhost:80", host: "localhost", resolvesTo: "127.0.0.1", noLookup: true},

		{name: "no rules", host: "a.example", refusal: "no rule allows it", hint: "usher allow-host a.example:80", noLookup: true},
		{name: "unlisted", rules: "b.example", host: "a.example", refusal: "no rule allows it", hint: "usher allow-host a.example:80", noLookup: true},
		{name: "other port", rules: "a.example:443", host: "a.example", refusal: "no rule allows it", hint: "a.example:80", noLookup: true},
		{name: "denied", rules: "* !a.example", host: "a.example", refusal: "is denied", hint: "settings.json:3:5", noLookup: true},
		{name: "denied address", rules: "a.example !" + publicIP, host: "a.example", resolvesTo: publicIP, refusal: "leads to " + publicIP, hint: "settings.json:3:5"},
		{name: "name of a private address", rules: "a.example", host: "a.example", resolvesTo: "10.0.0.5", refusal: "resolves to 10.0.0.5, a private", hint: "usher allow-host 10.0.0.5:80"},
		{name: "address listed for another port", rules: "a.example 10.0.0.5:443", host: "a.example", resolvesTo: "10.0.0.5", refusal: "private", hint: "10.0.0.5:80"},
		{name: "mapped loopback", rules: "*", host: "a.example", resolvesTo: "::ffff:127.0.0.1", refusal: "loopback", hint: "allow-host 127.0.0.1:80"},
		{name: "zoned link-local", rules: "*", host: "a.example", resolvesTo: "fe80::1%eth0", refusal: "link-local", hint: "'[fe80::1]:80'"},
		{name: "own address", rules: "*", host: "a.example", resolvesTo: ownIP, refusal: "this machine", hint: ownIP + ":80"},
		{name: "link-local under star", rules: "*", host: "169.254.7.7", refusal: "it is a link-local", hint: "169.254.7.7:80", noLookup: true},
		{name: "IPv6 loopback under star", rules: "*", host: "::1", refusal: "loopback", hint: "'[::1]:80'", noLookup: true},
		{name: "localhost under star", rules: "*", host: "localhost", refusal: "loopback", hint: "127.0.0.1:80", noLookup: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, strings.Fields(c.rules))
			addr := c.host
			if c.resolvesTo != "" {
				addr = c.resolvesTo
				f.name("a.example", addr)
			}
			f.place(net.JoinHostPort(addr, "80"), server)
			hostPort := net.JoinHostPort(c.host, "80")
			allowed := c.refusal == ""

			for _, request := range []string{connectTo(hostPort), socksTo(c.host), getOf("http://" + hostPort + "/")} {
				switch p := f.send(request); {
				case request[0] == socksVersion:
					equal(t, p.socksCode(), map[bool]byte{true: socksOK, false: socksNotAllowed}[allowed])
				case allowed:
					contains(t, p.head(), "HTTP/1.1 200")
				default:
					contains(t, p.head(), "HTTP/1.1 403", errorHeader, c.hint)
					contains(t, p.rest(), hostPort+" is blocked", c.refusal, c.hint)
				}
				seen := f.drain()
				if len(seen.events) != 1 {
					t.Fatalf("want one event, got %v", seen.events)
				}
				e := seen.events[0]
				equal(t, e.Allowed, allowed)
				equal(t, e.Port, 80)
				contains(t, e.Reason, c.refusal)
				contains(t, e.Hint, c.hint)
				equal(t, len(seen.lookups), map[bool]int{true: 0, false: 1}[c.noLookup])
				if allowed {
					equalList(t, seen.dials, net.JoinHostPort(addr, "80"))
				} else {
					equalList(t, seen.dials)
				}
			}
		})
	}
}

func TestOnlyPublicAddressesHaveNoClass(t *testing.T) {
	for class, addrs := range map[string]string{
		"":            "203.0.113.1 100.63.255.255 100.128.0.0 172.32.0.1 2001:db8::1 ::ffff:203.0.113.1",
		"unspecified": "0.0.0.0 :: ::ffff:0.0.0.0",
		"loopback":    "127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1",
		"private":     "10.1.2.3 172.16.0.1 172.31.255.255 192.168.0.1 fc00::1 fd00::1",
		"link-local":  "169.254.0.1 fe80::1 fe80::1%eth0",
		"multicast":   "224.0.0.1 239.1.1.1 ff02::1",
		"carrier":     "100.64.0.0 100.127.255.255",
		"cloud":       "168.63.129.16",
		"reserved":    "0.1.2.3 192.0.0.8 198.18.0.1 240.0.0.1 255.255.255.255 fec0::1 100::1 5f00::1",
		"embeds":      "::10.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2002:a00:1::1 2001::1 2001:db8::5efe:10.0.0.1 2001:db8::200:5efe:10.0.0.1",
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if got := classify(netip.MustParseAddr(addr)); !strings.Contains(got, class) || class == "" && got != "" {
				t.Errorf("%s is %q, want %q", addr, got, class)
			}
		}
	}
}

func TestRefusedAddressesOfANameAreNeverDialled(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(httpServer(t, hello))
	f.name("a.example", "10.0.0.5", "203.0.113.11", "127.0.0.1", publicIP)
	equal(t, f.get("http://a.example/").body, "hello")
	for _, addr := range f.drain().dials {
		contains(t, addr, "203.0.113.1")
	}
}

func TestANameThatTurnsPrivateIsRefusedNextTime(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(tcpServer(t, echo))
	f.tunnelTo("a.example:80")
	f.name("a.example", "127.0.0.1")
	contains(t, f.send(connectTo("a.example:80")).head(), "403")
	equalList(t, f.drain().dials, publicIP+":80")
}

func TestASilentFamilyOfAddressesDoesNotHoldUpTheOther(t *testing.T) {
	f := newFixture(t, rules("a.example"))
	f.site(httpServer(t, hello))
	var addrs []string
	for _, last := range "123456789" {
		addrs = append(addrs, "2001:db8::"+string(last))
		f.place("[2001:db8::"+string(last)+"]:80", "silent")
	}
	f.name("a.example", append(addrs, publicIP)...)
	equal(t, f.get("http://a.example/").body, "hello")
}

func TestNothingIsDialledWhenTheMachinesAddressesAreUnknown(t *testing.T) {
	f := newFixtureWith(t, rules("*"), nil, func(f *fixture) {
		f.own.list = func() ([]net.Addr, error) { return nil, syscall.EPERM }
	})
	contains(t, f.send(connectTo(publicIP+":80")).head(), "502", "this machine's addresses")
	equalList(t, f.drain().dials)
}

func TestTroubleFurtherOnIsNotARefusal(t *testing.T) {
	f := newFixture(t, rules("*.example"))
	f.name("down.example", publicIP, "203.0.113.11")
	for _, c := range []struct {
		host, status, cause string
		code                byte
	}{
		{"down.example", "502", "connection refused", socksRefused},
		{"missing.example", "502", "no such host", socksUnreachable},
		{"slow.example", "504", "timeout", socksTimedOut},
	} {
		contains(t, f.send(connectTo(c.host+":80")).head(), c.status, c.cause)
		contains(t, f.send(getOf("http://"+c.host)).head(), c.status, c.cause)
		equal(t, f.send(socksTo(c.host)).socksCode(), c.code)
		events := f.drain().events
		equal(t, len(events), 3)
		for _, e := range events {
			equal(t, e.Allowed, true)
			contains(t, e.Reason, c.cause)
		}
	}
}
