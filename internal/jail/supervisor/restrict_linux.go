package supervisor

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// prepareThread readies the calling thread to be the parent of commands.
func prepareThread(restrict bool) error {
	if !restrict {
		// As the first process of a namespace we would inherit orphans anyway.
		return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	// This keeps commands out of our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid tracing: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	// This ends at the first number that the kernel does not know, or at once
	// if we have no capabilities. no_new_privs holds in either case.
	for capability := uintptr(0); unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0) == nil; {
		capability++
	}
	var none [2]unix.CapUserData
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return fmt.Errorf("drop capabilities: %w", err)
	}
	if err := installFilter(); err != nil {
		return fmt.Errorf("install the seccomp filter: %w", err)
	}
	return nil
}
