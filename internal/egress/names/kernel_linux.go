package names

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The netlink messages are made here, as the libraries open their own socket,
// and a user cannot enter the jail's network to do that.

func attribute(kind uint16, value ...[]byte) []byte {
	body := slices.Concat(value...)
	header := binary.NativeEndian.AppendUint16(binary.NativeEndian.AppendUint16(nil, uint16(4+len(body))), kind)
	return slices.Concat(header, body, make([]byte, -len(body)&3))
}

func nested(kind uint16, attributes ...[]byte) []byte {
	return attribute(kind|unix.NLA_F_NESTED, attributes...)
}

func text(kind uint16, value string) []byte { return attribute(kind, []byte(value+"\x00")) }

func number(kind uint16, value uint32) []byte {
	return attribute(kind, binary.BigEndian.AppendUint32(nil, value))
}

func message(kind, flags uint16, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	header, _ := binary.Append(nil, binary.NativeEndian, unix.NlMsghdr{Len: uint32(unix.NLMSG_HDRLEN + len(body)), Type: kind, Flags: unix.NLM_F_REQUEST | flags})
	return append(header, body...)
}

// send returns the first error that the kernel answers with. It has answered by
// the time that the call returns.
func send(jail Network, protocol int, messages ...[]byte) error {
	f, err := jail.Socket(unix.AF_NETLINK, unix.SOCK_RAW, protocol)
	if err != nil {
		return err
	}
	defer f.Close()
	// With an address given, the kernel checks our rights and not the jail's.
	if err := unix.Sendto(int(f.Fd()), slices.Concat(messages...), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return err
	}
	reply := make([]byte, 8<<10)
	n, _, err := unix.Recvfrom(int(f.Fd()), reply, unix.MSG_DONTWAIT)
	if errors.Is(err, unix.EAGAIN) {
		return nil
	} else if err != nil || n < unix.NLMSG_HDRLEN+4 {
		return errors.Join(err, errors.New("the kernel's answer is cut short"))
	}
	return syscall.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN:])))
}

// addLocalRoute keeps the packets for an address on the jail's loopback.
func addLocalRoute(jail Network, addr netip.Addr) error {
	const loopbackIndex = 1
	route := unix.RtMsg{Family: unix.AF_INET6, Dst_len: uint8(addr.BitLen()), Table: unix.RT_TABLE_LOCAL, Protocol: unix.RTPROT_STATIC, Type: unix.RTN_LOCAL}
	if addr.Is4() {
		route.Family, route.Scope = unix.AF_INET, unix.RT_SCOPE_HOST
	}
	header, _ := binary.Append(nil, binary.NativeEndian, route)
	err := send(jail, unix.NETLINK_ROUTE, message(unix.RTM_NEWROUTE, unix.NLM_F_CREATE|unix.NLM_F_REPLACE, header,
		attribute(unix.RTA_DST, addr.AsSlice()), attribute(unix.RTA_OIF, binary.NativeEndian.AppendUint32(nil, loopbackIndex))))
	if err != nil {
		return fmt.Errorf("route %s in the sandbox: %w", addr, err)
	}
	return nil
}

// addRedirect does what these rules would, in a nat chain on the output hook:
//
//	ip protocol tcp ip daddr 127.128.0.0/16 redirect to :PORT
//	ip protocol tcp ip daddr != 127.0.0.0/8 redirect to :PORT
//
// The only other addresses that have a route are those given to addLocalRoute.
func addRedirect(jail Network, port uint16) error {
	const table, chain, natPriority = "usher", "names", -100 & (1<<32 - 1)
	const protocolAt, destinationAt = 9, 16 // in an IPv4 header
	add := func(kind uint16, attributes ...[]byte) []byte {
		return message(unix.NFNL_SUBSYS_NFTABLES<<8|kind, unix.NLM_F_CREATE|unix.NLM_F_APPEND, []byte{unix.NFPROTO_IPV4, 0, 0, 0}, slices.Concat(attributes...))
	}
	expression := func(name string, attributes ...[]byte) []byte {
		return nested(unix.NFTA_LIST_ELEM, text(unix.NFTA_EXPR_NAME, name), nested(unix.NFTA_EXPR_DATA, attributes...))
	}
	compare := func(offset, operator uint32, value []byte) []byte {
		return slices.Concat(
			expression("payload", number(unix.NFTA_PAYLOAD_DREG, unix.NFT_REG_1), number(unix.NFTA_PAYLOAD_BASE, unix.NFT_PAYLOAD_NETWORK_HEADER),
				number(unix.NFTA_PAYLOAD_OFFSET, offset), number(unix.NFTA_PAYLOAD_LEN, uint32(len(value)))),
			expression("cmp", number(unix.NFTA_CMP_SREG, unix.NFT_REG_1), number(unix.NFTA_CMP_OP, operator),
				nested(unix.NFTA_CMP_DATA, attribute(unix.NFTA_DATA_VALUE, value))))
	}
	rule := func(operator uint32, prefix []byte) []byte {
		return add(unix.NFT_MSG_NEWRULE, text(unix.NFTA_RULE_TABLE, table), text(unix.NFTA_RULE_CHAIN, chain), nested(unix.NFTA_RULE_EXPRESSIONS,
			compare(protocolAt, unix.NFT_CMP_EQ, []byte{unix.IPPROTO_TCP}), compare(destinationAt, operator, prefix),
			expression("immediate", number(unix.NFTA_IMMEDIATE_DREG, unix.NFT_REG_1),
				nested(unix.NFTA_IMMEDIATE_DATA, attribute(unix.NFTA_DATA_VALUE, binary.BigEndian.AppendUint16(nil, port)))),
			expression("redir", number(unix.NFTA_REDIR_REG_PROTO_MIN, unix.NFT_REG_1))))
	}
	batch := []byte{unix.AF_UNSPEC, 0, 0, unix.NFNL_SUBSYS_NFTABLES}
	return send(jail, unix.NETLINK_NETFILTER,
		message(unix.NFNL_MSG_BATCH_BEGIN, 0, batch),
		add(unix.NFT_MSG_NEWTABLE, text(unix.NFTA_TABLE_NAME, table)),
		add(unix.NFT_MSG_NEWCHAIN, text(unix.NFTA_CHAIN_TABLE, table), text(unix.NFTA_CHAIN_NAME, chain), text(unix.NFTA_CHAIN_TYPE, "nat"),
			nested(unix.NFTA_CHAIN_HOOK, number(unix.NFTA_HOOK_HOOKNUM, unix.NF_INET_LOCAL_OUT), number(unix.NFTA_HOOK_PRIORITY, natPriority))),
		rule(unix.NFT_CMP_EQ, standIns().Addr().AsSlice()[:standIns().Bits()/8]),
		rule(unix.NFT_CMP_NEQ, []byte{127}),
		message(unix.NFNL_MSG_BATCH_END, 0, batch))
}

// originalDestination returns where a redirected connection was meant to go.
func originalDestination(conn net.Conn) (to netip.AddrPort, err error) {
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return to, err
	}
	var address *unix.IPv6Mreq // only for its size: the answer is a sockaddr_in
	failure := raw.Control(func(fd uintptr) { address, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST) })
	if err = errors.Join(failure, err); err != nil {
		return to, err
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(address.Multiaddr[4:8])), binary.BigEndian.Uint16(address.Multiaddr[2:])), nil
}

// allowForeignAddress lets an IPv6 socket use an address that only has a route.
func allowForeignAddress(fd int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1) // bind says so if it matters
}
