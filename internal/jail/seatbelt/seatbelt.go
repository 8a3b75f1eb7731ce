// Package seatbelt is the macOS backend. The supervisor runs outside, and
// starts each command through sandbox-exec with a profile made from the plan.
// A profile is fixed when its command starts.
package seatbelt

import (
	"fmt"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// SystemProgram is where macOS keeps sandbox-exec, out of even root's reach.
const SystemProgram = "/usr/bin/sandbox-exec"

// Backend implements backend.Backend.
type Backend struct {
	Env     dirs.Environ // the variables outside
	Program string       // sandbox-exec
}

// Name implements backend.Backend.
func (Backend) Name() string { return "seatbelt" }

// Gaps implements backend.Backend.
func (Backend) Gaps() []jail.Gap {
	return []jail.Gap{
		{Feature: jail.LiveGrants, Instead: "a directory is added or removed from the next command"},
		{Feature: jail.PrivatePaths, Instead: "HOME and TMPDIR name the private directories, and /tmp itself is closed"},
		{Feature: jail.Servers, Instead: "commands cannot listen on a port, and publishing one is refused"},
		{Feature: jail.PrivateLoopback, Instead: "other local users can reach the proxy"},
		{Feature: jail.PrivateProcesses, Instead: "a command can signal only what it started, and what it leaves in the background may outlive the sandbox, still confined"},
		{Feature: jail.ProxyOnly, Instead: "a command that starts while any host is allowed can use the system's certificate service, which fetches the addresses in a certificate without the proxy"},
		{Feature: jail.ByName, Instead: "a denied path that does not exist yet is only watched"},
		{Feature: jail.HeldFiles, Instead: "a write to a protected file is refused"},
		{Feature: jail.Limits, Instead: "a limit on processes or memory is refused"},
	}
}

// Check implements backend.Backend.
func (Backend) Check(p *policy.Policy) error {
	for _, r := range p.Active(policy.Port) {
		if direction, port := r.Port(); direction == policy.Publish {
			return fmt.Errorf("%s: the seatbelt backend cannot publish port %d, as macOS could not keep a server to loopback; run that server outside", r.Source, port)
		} else if port != r.PortMap().Outside {
			return fmt.Errorf("%s: the seatbelt backend cannot give a port another number, as commands share the machine's loopback", r.Source)
		}
	}
	return nil
}

// TempEnviron returns the variables that lead programs to the private temporary
// directory. Where that cannot be mounted at /tmp, TMPDIR is not enough.
func TempEnviron(dir string) []string {
	if dir == policy.TempDir {
		return []string{"TMPDIR=" + dir}
	}
	return []string{
		"TMPDIR=" + dir,
		"CLAUDE_CODE_TMPDIR=" + dir,
		"TMPPREFIX=" + dir + "/zsh", // for here-documents
		// Xcode's tools keep these in the user's part of /var/folders. They run
		// what the caches say, also outside, so the real ones stay closed.
		"xcrun_db=" + dir + "/xcrun_db",
		"CLANG_MODULE_CACHE_PATH=" + dir + "/clang-modules",
	}
}
