package supervisor

import "golang.org/x/sys/unix"

// unpace spares a loopback socket the timers of BBR, if that is the machine's
// default. Reno is the one algorithm that every kernel allows.
func unpace(fd int) {
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") // only speed is at stake
}
