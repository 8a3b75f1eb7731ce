package names

import (
	"fmt"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// bind returns a socket of the jail's at an address. The kernel checks our
// rights and not the jail's, and we own its namespaces, so any port will do.
func bind(jail Network, kind int, at netip.AddrPort) (*os.File, error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(at.Port()), Addr: at.Addr().As16()})
	if at.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Port: int(at.Port()), Addr: at.Addr().As4()}
	}
	f, err := jail.Socket(family, kind, 0)
	if err != nil {
		return nil, err
	}
	if family == unix.AF_INET6 {
		allowForeignAddress(int(f.Fd()))
	}
	if err := unix.Bind(int(f.Fd()), address); err != nil {
		f.Close()
		return nil, fmt.Errorf("listen at %s in the sandbox: %w", at, err)
	}
	return f, nil
}

func listenUDP(jail Network, at netip.AddrPort) (net.PacketConn, error) {
	f, err := bind(jail, unix.SOCK_DGRAM, at)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return net.FilePacketConn(f)
}

func listenTCP(jail Network, at netip.AddrPort) (net.Listener, error) {
	f, err := bind(jail, unix.SOCK_STREAM, at)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := unix.Listen(int(f.Fd()), unix.SOMAXCONN); err != nil {
		return nil, err
	}
	return net.FileListener(f)
}
