package gate

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// A wall makes each connection itself, and only to a listener of the jail's.
// Containers refuse the call that copies a descriptor from a process. So the gate
// also makes each socket, and keeps a copy until that is connected or bound.

const (
	socketKind = 0xf // of a socket's type, without its flags
	maxUnused  = 512
	maxServers = 4096
)

// sockets are known by their inodes.
type sockets struct {
	lock    sync.Mutex
	unused  map[uint64]int // our copy, or -1 once it has been connected
	servers map[uint64]bool
	ports   map[uint16]port // usher's own listeners, by the number that commands use
}

type port struct {
	actual  uint16
	inode   uint64
	lasting bool // usher listens there until the jail ends
}

func newSockets() sockets {
	return sockets{unused: make(map[uint64]int), servers: make(map[uint64]bool), ports: make(map[uint16]port)}
}

func addNetworkHandlers(h map[uint32]Handler) {
	h[unix.SYS_SOCKET] = (*Call).socket
	h[unix.SYS_BIND] = (*Call).bindInWall
	h[unix.SYS_LISTEN] = (*Call).listen
	h[unix.SYS_CONNECT] = (*Call).connectInWall
}

// AddListener lets commands reach one of usher's listeners at a port, or with 0, at its own.
func (g *Gate) AddListener(fd, number int) error {
	bound, err := unix.Getsockname(fd)
	address, ok := bound.(*unix.SockaddrInet4)
	st, unread := examine(fd, "")
	if !ok || unread != nil {
		return errors.Join(err, unread, unix.EINVAL)
	}
	p := port{actual: uint16(address.Port), inode: st.Ino, lasting: number == 0}
	if p.lasting {
		number = address.Port
	}
	g.wall.lock.Lock()
	defer g.wall.lock.Unlock()
	g.wall.ports[uint16(number)] = p
	return nil
}

func (c *Call) socket() error {
	family, kind, protocol := c.Int(0), c.Int(1)&socketKind, c.Int(2)
	internet := family == unix.AF_INET || family == unix.AF_INET6
	switch {
	case family == unix.AF_NETLINK && protocol == unix.NETLINK_ROUTE: // which only tells of interfaces
		return Continue
	case internet && (kind != unix.SOCK_STREAM || protocol != 0 && protocol != unix.IPPROTO_TCP):
		return unix.EPROTONOSUPPORT
	case !internet && (family != unix.AF_UNIX || kind != unix.SOCK_STREAM && kind != unix.SOCK_SEQPACKET):
		return unix.EAFNOSUPPORT
	}
	fd, err := unix.Socket(family, c.Int(1)|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return err
	}
	st, err := examine(fd, "")
	if err == nil && internet {
		// Whatever address it binds, it then hears only loopback. Changing that takes a capability.
		err = unix.BindToDevice(fd, "lo")
	}
	if err == nil {
		if err = c.Give(fd, c.Int(1)&unix.SOCK_CLOEXEC != 0, false); err == nil {
			c.wall.keep(st.Ino, fd)
			return nil
		}
	}
	unix.Close(fd)
	return err
}

func (s *sockets) keep(inode uint64, fd int) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if len(s.unused) >= maxUnused { // the oldest were closed without a use
		for _, old := range slices.Sorted(maps.Keys(s.unused))[:maxUnused/4] {
			unix.Close(s.unused[old])
			delete(s.unused, old)
		}
	}
	s.unused[inode] = fd
}

// inodeOf returns that of one of the caller's sockets.
func (c *Call) inodeOf(fd int) (inode uint64, _ error) {
	name, err := c.readlink(c.proc, c.entry("fd/"+itoa(fd)))
	if err != nil {
		return 0, unix.EBADF
	} else if _, err := fmt.Sscanf(name, "socket:[%d]", &inode); err != nil {
		return 0, unix.ENOTSOCK
	}
	return inode, nil
}

// takeSocket returns our copy of the socket in the first argument, until the end
// of the call. With it gone, the socket closes when the caller closes it.
func (c *Call) takeSocket() (fd int, inode uint64, err error) {
	if c.wall == nil {
		fd, err = c.Descriptor(c.Int(0))
		return fd, 0, err
	}
	if inode, err = c.inodeOf(c.Int(0)); err != nil {
		return -1, 0, err
	}
	c.wall.lock.Lock()
	fd, known := c.wall.unused[inode]
	delete(c.wall.unused, inode)
	c.wall.lock.Unlock()
	if known && fd >= 0 {
		fd, _ = c.keep(fd, nil)
	} else if fd, err = c.Descriptor(c.Int(0)); err != nil && known {
		err = unix.EISCONN // it asks how a connection on loopback went, which is made at once
	}
	return fd, inode, err
}

// putBack keeps a socket for another try.
func (c *Call) putBack(fd int, inode uint64) {
	if c.wall == nil {
		return
	}
	if fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		c.wall.keep(inode, fd)
	}
}

// address returns the one that a bind or a connect names.
func (c *Call) address() (raw []byte, family uint16, _ error) {
	const most = 128
	if c.Int(2) < 2 || c.Int(2) > most {
		return nil, 0, unix.EINVAL
	}
	raw = make([]byte, c.Int(2), most)
	err := c.Read(c.Args[1], raw)
	return raw, binary.NativeEndian.Uint16(raw), err
}

// bindInWall can let go on what has no path: Landlock refuses to make a socket's file.
func (c *Call) bindInWall() error {
	raw, family, err := c.address()
	if err == nil && family == unix.AF_UNIX && len(raw) > 2 && raw[2] != 0 {
		return c.bind()
	}
	if err == nil && (family == unix.AF_INET || family == unix.AF_INET6) {
		if _, ushers := c.wall.ushersPort(binary.BigEndian.Uint16(raw[2:4])); ushers {
			return unix.EADDRINUSE
		}
	}
	return c.giveUpSocket(false)
}

func (c *Call) listen() error { return c.giveUpSocket(true) }

func (c *Call) giveUpSocket(server bool) error {
	inode, err := c.inodeOf(c.Int(0))
	if err != nil {
		return Continue
	}
	s := &c.wall.sockets
	s.lock.Lock()
	defer s.lock.Unlock()
	if fd, known := s.unused[inode]; known {
		unix.Close(fd)
		delete(s.unused, inode)
	}
	if server && len(s.servers) >= maxServers {
		var open []byte
		for _, table := range []string{"tcp", "tcp6", "unix"} {
			text, _ := os.ReadFile("/proc/net/" + table)
			open = append(open, bytes.ReplaceAll(text, []byte("\n"), []byte(" "))...)
		}
		maps.DeleteFunc(s.servers, func(old uint64, _ bool) bool { return !bytes.Contains(open, fmt.Appendf(nil, " %d ", old)) })
	}
	if server {
		s.servers[inode] = true
	}
	return Continue
}

// eachRow calls f with the fields of each row of one of the kernel's tables, while it returns true.
func eachRow(table string, f func(fields []string) bool) error {
	file, err := os.Open("/proc/net/" + table)
	if errors.Is(err, os.ErrNotExist) && table == "tcp6" {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	rows := bufio.NewScanner(file)
	rows.Scan() // the header
	for rows.Scan() {
		if !f(strings.Fields(rows.Text())) {
			break
		}
	}
	return rows.Err()
}

// listenersAt returns the sockets that listen at a port, at any address.
func listenersAt(number uint16) (inodes []uint64) {
	const state, inodeField, listening = 3, 9, "0A"
	for _, table := range []string{"tcp", "tcp6"} {
		err := eachRow(table, func(fields []string) bool {
			if len(fields) <= inodeField || fields[state] != listening { // listeners come first
				return false
			}
			if inode, _ := strconv.ParseUint(fields[inodeField], 10, 64); strings.HasSuffix(fields[1], fmt.Sprintf(":%04X", number)) {
				inodes = append(inodes, inode)
			}
			return true
		})
		if err != nil {
			return nil
		}
	}
	return inodes
}

func listenersNamed(name []byte) (inodes []uint64) {
	const inodeField, nameField = 6, 7
	want := strings.Fields(string(bytes.ReplaceAll(name, []byte{0}, []byte("@"))))
	if bytes.ContainsRune(name, '\n') || eachRow("unix", func(fields []string) bool {
		if len(fields) > nameField && fields[3] == "00010000" && slices.Equal(fields[nameField:], want) {
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			inodes = append(inodes, inode)
		}
		return true
	}) != nil {
		return nil
	}
	return inodes
}

func (s *sockets) areOurs(inodes []uint64) bool {
	s.lock.Lock()
	defer s.lock.Unlock()
	return len(inodes) > 0 && !slices.ContainsFunc(inodes, func(inode uint64) bool { return !s.servers[inode] })
}

// ushersPort returns where a port leads, if usher still listens there.
func (s *sockets) ushersPort(number uint16) (uint16, bool) {
	s.lock.Lock()
	p, known := s.ports[number]
	s.lock.Unlock()
	return p.actual, known && (p.lasting || slices.Equal(listenersAt(p.actual), []uint64{p.inode}))
}

func (c *Call) connectInWall() error {
	raw, family, err := c.address()
	if err != nil {
		return err
	}
	if family == unix.AF_UNIX {
		raw, err = c.judgeUnix(raw)
	} else {
		err = c.judgeInternet(raw, family)
	}
	if err != nil {
		return err
	}
	fd, inode, err := c.takeSocket()
	if err != nil {
		return err
	}
	connect := func() error {
		_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(fd), uintptr(unsafe.Pointer(&raw[0])), uintptr(len(raw)))
		return failure(errno)
	}
	if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); flags&unix.O_NONBLOCK != 0 {
		err = connect()
	} else {
		err = c.Blocking(connect)
	}
	if errors.Is(err, unix.EINPROGRESS) {
		c.wall.keep(inode, -1)
	} else if err != nil && !errors.Is(err, unix.EISCONN) {
		c.putBack(fd, inode)
	}
	return err
}

// judgeInternet changes the port to the real one.
func (c *Call) judgeInternet(raw []byte, family uint16) error {
	var address string // net/netip would delay the start of every jail
	switch {
	case family == unix.AF_INET && len(raw) >= unix.SizeofSockaddrInet4:
		address = string(raw[4:8])
	case family == unix.AF_INET6 && len(raw) >= 24:
		address = strings.TrimPrefix(string(raw[8:24]), "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff") // IPv4, mapped
	default:
		return unix.EAFNOSUPPORT
	}
	number := binary.BigEndian.Uint16(raw[2:])
	rest := strings.TrimLeft(address, "\x00")
	loopback := len(address) == 4 && address[0] == 127 || len(address) == 16 && rest == "\x01"
	if !loopback && rest != "" {
		return unix.ENETUNREACH
	}
	if actual, ushers := c.wall.ushersPort(number); ushers && address == "\x7f\x00\x00\x01" {
		binary.BigEndian.PutUint16(raw[2:], actual)
	} else if !c.wall.areOurs(listenersAt(number)) {
		return unix.ECONNREFUSED
	}
	return nil
}

// judgeUnix returns an address that leads to the very socket that was judged.
func (c *Call) judgeUnix(raw []byte) ([]byte, error) {
	if len(raw) == 2 {
		return nil, unix.EINVAL
	} else if raw[2] == 0 {
		if !c.wall.areOurs(listenersNamed(raw[2:])) {
			return nil, unix.ECONNREFUSED
		}
		return raw, nil
	}
	at, _, _ := bytes.Cut(raw[2:], []byte{0})
	p, err := c.Find(cwd, string(at), true)
	if err != nil {
		return nil, err
	} else if v := c.match(&p); v.action == jail.Hide || p.Path == "" {
		return nil, v.unreadable()
	}
	handle, err := c.handleAt(&p)
	return append(append(raw[:2], ownPath(handle)...), 0), err
}
