//go:build !linux

package names

import (
	"errors"
	"net"
	"net/netip"
)

// Only Linux gives a jail a network of its own.

func addLocalRoute(Network, netip.Addr) error { return errors.ErrUnsupported }

func addRedirect(Network, uint16) error { return errors.ErrUnsupported }

func originalDestination(net.Conn) (netip.AddrPort, error) {
	return netip.AddrPort{}, errors.ErrUnsupported
}

func allowForeignAddress(int) {}
