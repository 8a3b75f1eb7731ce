//go:build !linux

// Package sigaction takes Go's handler off a signal, which os/signal cannot do.
package sigaction

import "syscall"

// Default reports that it cannot be done here.
func Default(syscall.Signal) bool { return false }
