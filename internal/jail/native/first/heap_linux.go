package first

import (
	"syscall"
	"unsafe"
)

// fresh escapes to the heap, where an object of its size starts on new pages.
var fresh *[40 << 10]byte

// Prefault has the kernel map the next bytes of the heap in one call. Left to
// itself, a new Go process takes up to two faults for each of those pages.
func Prefault(bytes uintptr) {
	const populateWrite = 23 // it changes no content, and Linux before 5.14 refuses it
	fresh = new([40 << 10]byte)
	page := uintptr(syscall.Getpagesize())
	_, _, _ = syscall.RawSyscall(syscall.SYS_MADVISE, uintptr(unsafe.Pointer(fresh))&^(page-1), bytes, populateWrite)
}
