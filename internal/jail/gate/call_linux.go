package gate

import (
	"bytes"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id     uint64
	TID    uint32
	_      uint32
	number uint32
	_      uint32
	_      uint64
	Args   [6]uint64
}

// A Call is a system call that waits for the gate.
type Call struct {
	*worker
	notification
	// Value is what the call returns if its handler succeeds.
	Value int64

	opened []int // closed before the caller goes on
}

// Continue has the kernel go on with a call. The caller can change its memory
// and descriptors meanwhile, so Landlock must refuse whatever the gate would.
var Continue = errors.New("continue") //nolint:staticcheck,revive,errname // an outcome, like io.EOF

// errAnswered says that the caller has its answer already.
var errAnswered = errors.New("answered")

func (c *Call) handle() {
	err := c.dispatch()
	for _, fd := range c.opened {
		unix.Close(fd)
	}
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id}
	errno, known := errors.AsType[unix.Errno](err)
	switch {
	case err == nil:
		response.value = c.Value
	case errors.Is(err, errAnswered):
		return
	case errors.Is(err, Continue):
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	case known:
		response.errno = -int32(errno)
	default:
		response.errno = -int32(unix.EIO)
	}
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)) // the caller may have been killed
}

// dispatch does not recover from a panic. That ends the jail, whose locks and
// rules could no longer be trusted.
func (c *Call) dispatch() error { return c.handlers[c.number](c) }

// Int returns an argument as the kernel reads an int.
func (c *Call) Int(i int) int { return int(int32(c.Args[i])) }

// Valid reports whether the caller still waits.
func (c *Call) Valid() bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

// keep has a new descriptor closed at the end of the call.
func (c *Call) keep(fd int, err error) (int, error) {
	if err == nil {
		c.opened = append(c.opened, fd)
	}
	return fd, err
}

// Read fills a buffer from the caller's memory.
func (c *Call) Read(address uint64, into []byte) error {
	if len(into) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &into[0]}
	local.SetLen(len(into))
	n, err := unix.ProcessVMReadv(int(c.TID), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(into)}}, 0)
	if errors.Is(err, unix.EPERM) { // it runs a program that it may not read
		return unix.EACCES
	} else if err != nil || n < len(into) {
		return unix.EFAULT
	}
	return nil
}

// Text reads a path from the caller's memory.
func (c *Call) Text(address uint64) (string, error) {
	const page, usual = 4096, 256
	for n := 0; n < len(c.buffer); {
		// The next page may not be mapped.
		part := c.buffer[n:min(len(c.buffer), n+page-int((address+uint64(n))%page), 4*n+usual)]
		if err := c.Read(address+uint64(n), part); err != nil {
			return "", err
		}
		if i := bytes.IndexByte(part, 0); i >= 0 {
			return string(c.buffer[:n+i]), nil
		}
		n += len(part)
	}
	return "", unix.ENAMETOOLONG
}

// Give puts a copy of a descriptor in the caller's table, as the call's result.
// With atOnce the caller goes on before we have closed ours, which is quicker.
// But a program cannot be run while it is open for writing anywhere.
func (c *Call) Give(fd int, closeOnExec, atOnce bool) error {
	request := struct {
		id                            uint64
		flags, source, target, opened uint32
	}{id: c.id, source: uint32(fd)}
	if closeOnExec {
		request.opened = unix.O_CLOEXEC
	}
	if atOnce {
		request.flags = unix.SECCOMP_ADDFD_FLAG_SEND
	}
	given, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
	if errno == unix.EBADF { // as it says for a full table
		return unix.EMFILE
	} else if errno == 0 && atOnce {
		return errAnswered
	}
	c.Value = int64(given)
	return failure(errno)
}
