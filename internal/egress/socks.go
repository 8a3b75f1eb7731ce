package egress

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"syscall"
)

// The numbers of SOCKS5, from RFC 1928.
const (
	socksVersion = 5

	socksNoAuth   = 0
	socksNoMethod = 0xff
	socksConnect  = 1

	socksIPv4 = 1
	socksName = 3
	socksIPv6 = 4

	socksOK          = 0
	socksFailed      = 1
	socksNotAllowed  = 2
	socksUnreachable = 4
	socksRefused     = 5
	socksTimedOut    = 6
	socksBadCommand  = 7
	socksBadAddress  = 8
)

func (p *Proxy) serveSOCKS(client *bufConn, overLimit bool) {
	if !readSOCKSGreeting(client.r) {
		client.closeWith([]byte{socksVersion, socksNoMethod})
		return
	}
	if _, err := client.conn.Write([]byte{socksVersion, socksNoAuth}); err != nil {
		return
	}
	t, code := readSOCKSRequest(client.r)
	if code != socksOK {
		client.closeWith(socksReply(code))
		return
	}
	if f := p.openTunnel(client, t, overLimit, socksReply(socksOK)); f != nil {
		client.closeWith(socksReply(socksCode(f)))
	}
}

// readSOCKSGreeting reports whether the client can do without a password.
func readSOCKSGreeting(r *bufio.Reader) bool {
	if version, err := r.ReadByte(); err != nil || version != socksVersion {
		return false
	}
	methods, err := readCounted(r)
	return err == nil && slices.Contains(methods, socksNoAuth)
}

// readSOCKSRequest returns the target and socksOK, or the code to refuse with.
func readSOCKSRequest(r *bufio.Reader) (target, byte) {
	head, err := readBytes(r, 4) // version, command, reserved, kind of address
	if err != nil || head[0] != socksVersion {
		return target{}, socksFailed
	}
	if head[1] != socksConnect {
		return target{}, socksBadCommand
	}
	var address []byte
	switch head[3] {
	case socksIPv4:
		address, err = readBytes(r, net.IPv4len)
	case socksIPv6:
		address, err = readBytes(r, net.IPv6len)
	case socksName:
		address, err = readCounted(r)
	default:
		return target{}, socksBadAddress
	}
	if err != nil {
		return target{}, socksFailed
	}
	port, err := readBytes(r, 2)
	if err != nil {
		return target{}, socksFailed
	}
	host := string(address)
	if addr, _ := netip.AddrFromSlice(address); head[3] != socksName {
		host = addr.String()
	}
	t, err := newTarget(host, strconv.Itoa(int(binary.BigEndian.Uint16(port))))
	if err != nil {
		return target{}, socksBadAddress
	}
	return t, socksOK
}

func readBytes(r io.Reader, n int) ([]byte, error) {
	b := make([]byte, n)
	_, err := io.ReadFull(r, b)
	return b, err
}

// readCounted reads a length byte and then that many bytes.
func readCounted(r *bufio.Reader) ([]byte, error) {
	n, err := r.ReadByte()
	if err != nil {
		return nil, err
	}
	return readBytes(r, int(n))
}

func socksReply(code byte) []byte {
	return []byte{socksVersion, code, 0, socksIPv4, 0, 0, 0, 0, 0, 0}
}

func socksCode(f *failure) byte {
	switch {
	case f.status == http.StatusForbidden:
		return socksNotAllowed
	case f.status == http.StatusGatewayTimeout:
		return socksTimedOut
	case errors.Is(f.cause, syscall.ECONNREFUSED):
		return socksRefused
	case f.status == http.StatusBadGateway:
		return socksUnreachable
	default:
		return socksFailed
	}
}
