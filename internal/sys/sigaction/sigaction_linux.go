// Package sigaction takes Go's handler off a signal, which os/signal cannot do.
package sigaction

import (
	"syscall"
	"unsafe"
)

// An Action has room for any struct sigaction. The handler comes first.
type Action [8]uintptr

// Ignore discards a signal. The zero Action is the kernel's default.
var Ignore = Action{1}

// Swap sets a signal's action and returns the one before, or false on failure.
func Swap(sig syscall.Signal, next Action) (previous Action, ok bool) {
	const sigsetSize = 8
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(sig),
		uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&previous)), sigsetSize, 0, 0)
	return previous, errno == 0
}

// Default gives a signal the kernel's default action, and reports success.
func Default(sig syscall.Signal) bool {
	_, ok := Swap(sig, Action{})
	return ok
}
