//go:build unix

package supervisor

import (
	"net"
	"os"
	"strconv"
	"syscall"
	"time"
)

// A socket belongs to the network in which it was made, so usher can serve
// and reach the jail's loopback from outside with no relay process.

// listen does without package net, which would first probe the kernel's
// abilities and then make a slower Multipath TCP socket.
func listen(port int) ([]*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	const backlog = 4096
	if err = syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err == nil {
		err = syscall.Listen(fd, backlog)
	}
	if err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return []*os.File{os.NewFile(uintptr(fd), "listener")}, nil
}

func dial(port int) ([]*os.File, error) {
	const timeout = 10 * time.Second
	conn, err := net.DialTimeout("tcp4", "127.0.0.1:"+strconv.Itoa(port), timeout)
	if err != nil {
		// Servers that bind "localhost" often get only the IPv6 address.
		var err6 error
		if conn, err6 = net.DialTimeout("tcp6", "[::1]:"+strconv.Itoa(port), timeout); err6 != nil {
			return nil, err
		}
	}
	defer conn.Close()
	f, err := conn.(*net.TCPConn).File()
	if err != nil {
		return nil, err
	}
	return []*os.File{f}, nil
}

// RemoveStale removes the Unix socket at path unless a process listens on it.
func RemoveStale(path string) {
	if conn, err := net.Dial("unix", path); err == nil {
		conn.Close()
		return
	}
	os.Remove(path)
}
