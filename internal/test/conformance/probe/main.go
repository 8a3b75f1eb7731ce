//go:build unix

// Command probe does what the confinement table cannot do from a shell. It
// exits 0 if the action succeeded.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/creack/pty"
	"golang.org/x/net/proxy"
	"golang.org/x/sys/unix"
)

func main() {
	if err := act(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "probe:", err)
		os.Exit(1)
	}
}

func act(action string, args []string) error {
	switch action {
	case "get":
		return get(args[0], args[1])
	case "pair":
		return pair(args[0], args[1])
	case "rename": // mv would fall back to copying
		return os.Rename(args[0], args[1])
	case "pty":
		_, _, err := pty.Open()
		return err
	case "descriptors":
		return onlyStandardDescriptors()
	case "name":
		return printName(args[0])
	default:
		return kernelAction(action, args)
	}
}

// get requests a page from the table's own server by one way or another.
func get(way, address string) error {
	conn, target, err := dial(way, address)
	if err != nil {
		return err
	}
	return exchange(conn, "GET "+target, address)
}

func dial(way, address string) (conn net.Conn, target string, err error) {
	switch way {
	case "direct":
		conn, err = net.Dial("tcp", address)
		return conn, "/", err
	case "unix":
		conn, err = net.Dial("unix", address)
		return conn, "/", err
	}
	via, err := url.Parse(os.Getenv("HTTP_PROXY"))
	if err != nil {
		return nil, "", err
	}
	if way == "socks" {
		socks, err := proxy.SOCKS5("tcp", via.Host, nil, nil)
		if err == nil {
			conn, err = socks.Dial("tcp", address)
		}
		return conn, "/", err
	}
	if conn, err = net.Dial("tcp", via.Host); err != nil || way == "http" {
		return conn, "http://" + address + "/", err
	}
	return conn, "/", exchange(conn, "CONNECT "+address, address)
}

func exchange(conn net.Conn, request, host string) error {
	if _, _, err := net.SplitHostPort(host); err != nil {
		host = "localhost"
	}
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: %s\r\n\r\n", request, host)
	method, _, _ := strings.Cut(request, " ")
	reply, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method}) //nolint:bodyclose // a tunnel goes on
	if err == nil && reply.StatusCode != http.StatusOK {
		err = errors.New(reply.Status)
	}
	return err
}

func pair(network, address string) error {
	l, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	defer l.Close()
	_, err = net.Dial(network, l.Addr().String())
	return err
}

// onlyStandardDescriptors fails if any other was inherited. Go's own are
// marked close-on-exec.
func onlyStandardDescriptors() error {
	for fd := uintptr(3); fd < 1024; fd++ {
		if flags, err := unix.FcntlInt(fd, unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			return fmt.Errorf("descriptor %d is open", fd)
		}
	}
	return nil
}

func printName(pid string) error {
	name, err := os.ReadFile("/proc/" + pid + "/comm")
	if err != nil {
		name, err = exec.Command("ps", "-o", "comm=", "-p", pid).Output()
	}
	fmt.Println(filepath.Base(strings.TrimSpace(string(name))))
	return err
}
