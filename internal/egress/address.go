package egress

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

type addressRange struct {
	netip.Prefix
	class string
}

// specialRanges holds what netip has no test for. The first match counts.
var specialRanges = sync.OnceValue(func() []addressRange {
	const embeds, reserved = "an IPv6 address that embeds an IPv4 one", "a reserved address"
	r := func(prefix, class string) addressRange { return addressRange{netip.MustParsePrefix(prefix), class} }
	return []addressRange{
		r("100.64.0.0/10", "a carrier-grade NAT address"),
		r("168.63.129.16/32", "a cloud platform's internal address"),
		r("0.0.0.0/8", reserved),
		r("192.0.0.0/24", reserved),
		r("198.18.0.0/15", reserved),
		r("240.0.0.0/4", reserved),
		r("::/96", embeds),
		r("::ffff:0:0:0/96", embeds),
		r("64:ff9b::/32", embeds), // NAT64
		r("2001::/32", embeds),    // Teredo
		r("2002::/16", embeds),    // 6to4
		r("::/3", reserved),       // with the next two, all but 2000::/3
		r("4000::/2", reserved),
		r("8000::/1", reserved),
	}
})

// classify names the kind of an address that is not public, or returns "".
func classify(addr netip.Addr) string {
	switch addr = addr.Unmap().WithZone(""); {
	case !addr.IsValid(), addr.IsUnspecified():
		return "the unspecified address"
	case addr.IsLoopback():
		return "a loopback address"
	case addr.IsPrivate():
		return "a private address"
	case addr.IsLinkLocalUnicast():
		return "a link-local address"
	case addr.IsMulticast():
		return "a multicast address"
	}
	for _, r := range specialRanges() {
		if r.Contains(addr) {
			return r.class
		}
	}
	if b := addr.As16(); addr.Is6() && b[8]&^3 == 0 && b[9] == 0 && b[10] == 0x5e && b[11] == 0xfe { // ISATAP
		return "an IPv6 address that embeds an IPv4 one"
	}
	return ""
}

// ownAddresses knows the machine's addresses, which may well be public ones.
type ownAddresses struct {
	list func() ([]net.Addr, error)

	mu    sync.Mutex
	addrs []netip.Addr
	read  time.Time
}

func (o *ownAddresses) contains(addr netip.Addr) (bool, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.read) > time.Second { // they change as a laptop moves
		found, err := o.list()
		if err != nil {
			return false, fmt.Errorf("listing this machine's addresses: %w", err)
		}
		o.addrs, o.read = o.addrs[:0], time.Now()
		for _, a := range found {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				o.addrs = append(o.addrs, prefix.Addr().Unmap())
			}
		}
	}
	return slices.Contains(o.addrs, addr), nil
}
