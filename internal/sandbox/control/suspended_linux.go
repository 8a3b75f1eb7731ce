package control

import (
	"bytes"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// suspended reports whether the process at a socket's other end is stopped.
func suspended(socket *net.UnixConn) bool {
	var stat []byte
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // if in doubt, wait for an answer
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				stat, _ = os.ReadFile("/proc/" + strconv.Itoa(int(peer.Pid)) + "/stat")
			}
		})
	}
	return bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" T"))
}
