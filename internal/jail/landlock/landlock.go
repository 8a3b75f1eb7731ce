// Package landlock is the Linux backend for machines that refuse namespaces. It
// has no mounts: the gate decides every open, connection and signal, and Landlock
// keeps commands from going around it.
package landlock

import (
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// Backend implements backend.Backend.
type Backend struct {
	Env dirs.Environ // the variables outside
}

// Name implements backend.Backend.
func (Backend) Name() string { return "landlock" }

// Gaps implements backend.Backend.
func (Backend) Gaps() []jail.Gap {
	return []jail.Gap{
		{Feature: jail.HiddenNames, Instead: "a command can learn whether a path exists, with its size, times and attributes, and can run a hidden program in a granted directory"},
		{Feature: jail.LivePrograms, Instead: "programs in a directory that is added can be run from the next command, and those in one that is removed until then"},
		{Feature: jail.HeldFiles, Instead: "a write to a protected file is refused, but for which branch tracks which"},
		{Feature: jail.PrivatePaths, Instead: "HOME and TMPDIR name the private directories, and /tmp itself is closed"},
		{Feature: jail.PrivateLoopback, Instead: "a server inside takes its port on the machine's loopback, other local users can reach it and the proxy, and a program must use the proxy to reach a host"},
		{Feature: jail.PrivateProcesses, Instead: "the numbers of processes outside can be listed, and there are no datagram sockets, System V IPC or message queues"},
		{Feature: jail.Limits, Instead: "a limit on processes is refused unless a control group can enforce it, and a sandbox at that limit cannot start another command"},
	}
}

// Check implements backend.Backend. Every rule about paths and hosts can be enforced.
func (Backend) Check(*policy.Policy) error { return nil }
