package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// A HostPattern is a name, "*.name" for its subdomains, an IP address, or "*"
// for any public host, with an optional port.
type HostPattern struct {
	Host string // normalised; an IPv6 address has no brackets
	Port int    // 0 means every port
}

// ParseHost reads a pattern as people write it. Its errors suggest the right
// spelling where there is one.
func ParseHost(s string) (HostPattern, error) {
	h, err := parseHost(s)
	if err == nil {
		return h, nil
	}
	guess := s
	if u, err := url.Parse(s); err == nil && u.Host != "" {
		guess = u.Host
	} else if plain, err := url.PathUnescape(s); err == nil {
		guess, _, _ = strings.Cut(strings.TrimSpace(plain), "/")
	}
	if strings.HasPrefix(guess, ".") {
		guess = "*" + guess
	}
	if better, err := parseHost(guess); err == nil {
		return h, fmt.Errorf("%q is not a host; write %q", s, better)
	}
	return h, fmt.Errorf("%q is not a host: %w; write a name such as example.com, *.example.com or example.com:443", s, err)
}

func parseHost(s string) (HostPattern, error) {
	var h HostPattern
	host := s
	if _, err := netip.ParseAddr(s); err != nil {
		if i := strings.LastIndexByte(s, ':'); i > strings.LastIndexByte(s, ']') {
			port, err := strconv.ParseUint(s[i+1:], 10, 16)
			if err != nil || port == 0 {
				return h, errors.New("the port must be a number from 1 to 65535")
			}
			host, h.Port = s[:i], int(port)
		}
	}
	if host == "*" {
		h.Host = host
		return h, nil
	}
	rest, wild := strings.CutPrefix(host, "*.")
	name, err := NormalHost(rest)
	if err != nil {
		return HostPattern{}, err
	}
	if h.Host = name; wild {
		if _, err := netip.ParseAddr(name); err == nil {
			return HostPattern{}, errors.New("an address has no subdomains")
		}
		h.Host = "*." + name
	}
	return h, nil
}

// NormalHost returns the one spelling of a name or address that rules are
// matched against: lower case, Punycode, no final dot, canonical IP text.
func NormalHost(host string) (string, error) {
	bare := host
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		bare = host[1 : len(host)-1]
	}
	if addr, err := netip.ParseAddr(bare); err == nil {
		if addr.Zone() != "" {
			return "", errors.New("an address cannot have a zone")
		}
		return addr.Unmap().String(), nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		var err error
		if host, err = idna.Lookup.ToASCII(host); err != nil {
			return "", errors.New("it is not a valid international name")
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if len(host) > 253 {
		return "", errors.New("it is longer than 253 characters")
	}
	var last string
	for last = range strings.SplitSeq(host, ".") {
		if last == "" || len(last) > 63 {
			return "", errors.New("each part must have 1 to 63 characters")
		}
		if strings.Trim(last, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errors.New("only letters, digits, - and _ may appear, and * only as the whole first part")
		}
	}
	// Resolvers read 127.1 and 0x7f000001 as addresses; rules must not see names.
	hex, isHex := strings.CutPrefix(last, "0x")
	if strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == "" {
		return "", errors.New("an IPv4 address needs four decimal parts")
	}
	return host, nil
}

func (h HostPattern) String() string {
	host := h.Host
	if strings.Contains(host, ":") {
		host = "[" + host + "]"
	}
	if h.Port == 0 {
		return host
	}
	return host + ":" + strconv.Itoa(h.Port)
}

// Match reports whether the pattern covers a normalised host and a port.
func (h HostPattern) Match(host string, port int) bool {
	if h.Port != 0 && h.Port != port {
		return false
	}
	if suffix, wild := strings.CutPrefix(h.Host, "*"); wild {
		return strings.HasSuffix(host, suffix)
	}
	return h.Host == host
}
