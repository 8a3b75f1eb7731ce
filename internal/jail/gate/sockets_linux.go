package gate

import (
	"bytes"
	"encoding/binary"
	"errors"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
)

// socketPath returns the path in the address of a bind or a connect, or "".
func (c *Call) socketPath() string {
	var address [unix.SizeofSockaddrUnix]byte
	size := c.Int(2)
	if size <= 2 || size > len(address) || c.Read(c.Args[1], address[:size]) != nil || binary.NativeEndian.Uint16(address[:]) != unix.AF_UNIX {
		return ""
	}
	at, _, _ := bytes.Cut(address[2:size], []byte{0})
	return string(at)
}

func (c *Call) bind() error {
	at := c.socketPath()
	if at == "" {
		return Continue
	}
	socket, inode, err := c.takeSocket()
	if err != nil {
		return err
	}
	if family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || family != unix.AF_UNIX {
		return Continue
	}
	p, err := c.Find(cwd, at, false)
	if err == nil && !p.dots() {
		err = c.admit(&p, &write{change: jail.Relink, create: true, exclusive: true})
	}
	if err == nil {
		err = c.outcome(&p, jail.Relink, c.bindAt(socket, &p, at))
	}
	if err != nil {
		c.putBack(socket, inode)
	}
	if errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	}
	return err
}

// bindAt binds by the caller's own path if it can, since a socket tells its
// peers the path that it was bound with. There is no bind that takes a handle.
func (c *Call) bindAt(socket int, p *Place, at string) error {
	start, err := c.handleOn(cwd)
	if err != nil {
		return err
	}
	c.shape.Lock()
	defer c.shape.Unlock()
	dir, _, _ := split(at)
	again, err := c.openPath(start, dir+".", unix.O_DIRECTORY, unix.RESOLVE_NO_MAGICLINKS)
	want, _ := examine(p.Dir, "")
	if got, _ := examine(again, ""); err != nil || p.magic || !sameFile(got, want) || got.Mnt_id != want.Mnt_id {
		start, at = p.Dir, p.last()
	}
	if at[0] != '/' && !c.ownFS { // our directory is the whole supervisor's
		at = "/proc/self/fd/" + itoa(p.Dir) + "/" + p.last()
	}
	if at[0] == '@' { // which Go takes for an abstract name
		at = "./" + at
	}
	if at[0] != '/' {
		if err := unix.Fchdir(start); err != nil {
			return err
		}
		defer func() { _ = unix.Chdir("/") }() // so as not to keep a mount busy
	}
	return c.creating(func() error { return unix.Bind(socket, &unix.SockaddrUnix{Name: at}) })
}

// connect refuses a hidden socket. Unlike the rest it can be outraced, as the
// caller must make the connection itself: its peer asks who did.
func (c *Call) connect() error {
	if at := c.socketPath(); at != "" {
		if p, err := c.Find(cwd, at, true); err == nil && p.kind == unix.S_IFSOCK && c.match(&p).action == jail.Hide {
			return unix.EACCES
		}
	}
	return Continue
}
