package control

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// isConfined reports whether a connection comes from a jail other than our own.
// No policy shows a jail the socket, but a hard link to it would.
func isConfined(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	var peer *unix.Ucred
	if err == nil {
		_ = raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	}
	if peer == nil {
		return true
	}
	jail := supervisorOf(int(peer.Pid))
	return jail != 0 && jail != supervisorOf(os.Getpid())
}

// supervisorOf returns the first process of the jail that a process is in, or 0.
func supervisorOf(pid int) int {
	for pid > 0 {
		dir := "/proc/" + strconv.Itoa(pid)
		status, _ := os.ReadFile(dir + "/status")
		if !strings.Contains(string(status), "\nNoNewPrivs:\t1") {
			return 0
		}
		line, _ := os.ReadFile(dir + "/cmdline")
		if argv := strings.Split(string(line), "\x00"); len(argv) > 1 && slices.Contains([]string{"__init", "__bwrap", "__landlock"}, argv[1]) {
			return pid
		}
		_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
		parent, _, _ := strings.Cut(rest, "\n")
		pid, _ = strconv.Atoi(parent)
	}
	return 0
}
