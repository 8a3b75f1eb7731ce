//go:build unix

package supervisor

import (
	"net"
	"os"
	"strconv"
	"time"
)

// A socket belongs to the network in which it was made, so usher can serve
// and reach the jail's loopback from outside with no relay process.

func listen(port int) ([]*os.File, error) {
	l, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil {
		return nil, err
	}
	defer l.Close()
	return exported(l.File())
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
	return exported(conn.(*net.TCPConn).File())
}

func exported(f *os.File, err error) ([]*os.File, error) {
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
