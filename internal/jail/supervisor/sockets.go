//go:build unix

package supervisor

import (
	"os"
	"syscall"
)

// A socket belongs to the network in which it was made, so usher can serve
// and reach the jail's loopback from outside with no relay process.

var loopback = [4]byte{127, 0, 0, 1}

// socket returns a new socket on which setUp has succeeded.
func socket(family, kind, protocol int, setUp func(fd int) error) ([]*os.File, error) {
	syscall.ForkLock.RLock()
	fd, err := syscall.Socket(family, kind, protocol)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	if err := setUp(fd); err != nil {
		syscall.Close(fd)
		return nil, err
	}
	return []*os.File{os.NewFile(uintptr(fd), "socket")}, nil
}

func listen(port int) ([]*os.File, error) {
	return socket(syscall.AF_INET, syscall.SOCK_STREAM, 0, func(fd int) error {
		if err := syscall.Bind(fd, &syscall.SockaddrInet4{Port: port, Addr: loopback}); err != nil {
			return err
		}
		unpace(fd)
		const backlog = 4096
		return syscall.Listen(fd, backlog)
	})
}

func connect(family int, to syscall.Sockaddr) ([]*os.File, error) {
	return socket(family, syscall.SOCK_STREAM, 0, func(fd int) error {
		// This bounds the wait for a server whose backlog is full.
		if err := syscall.SetsockoptTimeval(fd, syscall.SOL_SOCKET, syscall.SO_SNDTIMEO, &syscall.Timeval{Sec: 10}); err != nil {
			return err
		}
		return syscall.Connect(fd, to)
	})
}

func dial(port int) ([]*os.File, error) {
	files, err := connect(syscall.AF_INET, &syscall.SockaddrInet4{Port: port, Addr: loopback})
	if err != nil {
		// Servers that bind "localhost" often get only the IPv6 address.
		if files, err := connect(syscall.AF_INET6, &syscall.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}); err == nil {
			return files, nil
		}
	}
	return files, err
}

// RemoveStale removes the Unix socket at path unless a process listens on it.
func RemoveStale(path string) {
	if files, err := connect(syscall.AF_UNIX, &syscall.SockaddrUnix{Name: path}); err == nil {
		files[0].Close()
		return
	}
	os.Remove(path)
}
