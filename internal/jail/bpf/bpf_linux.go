// Package bpf assembles seccomp filters. They need a few dozen instructions,
// and a library's tables of system calls would be built at every start of usher.
package bpf

import (
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Offsets into struct seccomp_data. An argument's low half comes first on
// every architecture that usher filters, and is all that the kernel reads of an int.
const (
	Number = 0
	Arch   = 4
	Arg0   = 16
	Arg1   = 24
	Arg2   = 32
	Arg3   = 40
)

// The common verdicts.
const (
	Allow   = unix.SECCOMP_RET_ALLOW
	Refuse  = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	Unknown = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// A Program is a filter, or a part of one.
type Program = []unix.SockFilter

// Load reads a word of the call.
func Load(offset uint32) Program {
	return Program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

// Mask keeps some bits of the loaded word.
func Mask(bits uint32) Program {
	return Program{{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: bits}}
}

// Return ends the filter with a verdict.
func Return(action uint32) Program { return Program{{Code: unix.BPF_RET | unix.BPF_K, K: action}} }

// When runs the body, of at most 255 steps, if the loaded word passes the test.
func When(test uint16, value uint32, body ...Program) Program {
	steps := slices.Concat(body...)
	return append(Program{{Code: unix.BPF_JMP | test | unix.BPF_K, K: value, Jf: uint8(len(steps))}}, steps...)
}

// Is runs the body if the loaded word has the value.
func Is(value uint32, body ...Program) Program { return When(unix.BPF_JEQ, value, body...) }

// Has runs the body if the loaded word has any of the bits.
func Has(bits uint32, body ...Program) Program { return When(unix.BPF_JSET, bits, body...) }

// Install filters the calling thread and all that it starts. It returns the
// listener, if the flags ask for one.
func Install(steps Program, flags uintptr) (int, error) {
	prog := unix.SockFprog{Len: uint16(len(steps)), Filter: &steps[0]}
	// Without SPEC_ALLOW, older kernels slow every filtered process down.
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags|unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&prog)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
