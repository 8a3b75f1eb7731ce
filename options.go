package usher

import (
	"io"
	"os/exec"
	"strconv"
)

// Options are the flags of usher run, and take the same values. Settings files
// apply as they do there. The zero value confines commands to the current directory.
type Options struct {
	Workspace string   // --workspace
	AddDirs   []string // --add-dir
	AllowRead []string // --allow-read
	Hide      []string // --hide
	ReadOnly  bool     // --read-only

	AllowHosts      []string // --allow-host
	AllowRegistries []string // --allow-registry
	AllowRemotes    []string // --allow-remote
	AllowPush       []string // --allow-push
	Publish         []string // --publish
	Forward         []string // --forward

	Secrets []string // --secret
	Env     []string // --env
	Sockets []string // --socket
	Devices []string // --device

	MaxProcesses int    // --max-processes
	MaxMemory    string // --max-memory

	Agent        string   // --agent
	Settings     []string // --settings
	NoImport     bool     // --no-import
	Plugins      []string // --plugin
	Checkpoint   bool     // --checkpoint
	NoCheckpoint bool     // --no-checkpoint
	Name         string   // --name
	Backend      string   // --backend
	Unconfined   bool     // --unconfined

	// OnRequest is called, in a goroutine of its own, for each request that waits
	// or comes. With it set, a command that asks and a refused connection wait for
	// the answer. Without it they fail at once, and their request stays.
	OnRequest func(*Sandbox, Request)

	// Log gets usher's warnings and alerts. Nil means standard error.
	Log io.Writer

	// Program returns a command that runs usher with these arguments, which may
	// set its variables or its user. Nil means Binary("usher").
	Program func(args ...string) *exec.Cmd
}

// flags joins each value to its flag, so that no value can pass for a flag.
func (o Options) flags() (flags []string) {
	list := func(name string, values []string) {
		for _, value := range values {
			flags = append(flags, "--"+name+"="+value)
		}
	}
	text := func(name, value string) {
		if value != "" {
			list(name, []string{value})
		}
	}
	toggle := func(name string, on bool) {
		if on {
			flags = append(flags, "--"+name)
		}
	}
	text("workspace", o.Workspace)
	list("add-dir", o.AddDirs)
	list("allow-read", o.AllowRead)
	list("hide", o.Hide)
	toggle("read-only", o.ReadOnly)
	list("allow-host", o.AllowHosts)
	list("allow-registry", o.AllowRegistries)
	list("allow-remote", o.AllowRemotes)
	list("allow-push", o.AllowPush)
	list("publish", o.Publish)
	list("forward", o.Forward)
	list("secret", o.Secrets)
	list("env", o.Env)
	list("socket", o.Sockets)
	list("device", o.Devices)
	if o.MaxProcesses != 0 {
		text("max-processes", strconv.Itoa(o.MaxProcesses))
	}
	text("max-memory", o.MaxMemory)
	text("agent", o.Agent)
	list("settings", o.Settings)
	toggle("no-import", o.NoImport)
	list("plugin", o.Plugins)
	toggle("checkpoint", o.Checkpoint)
	toggle("no-checkpoint", o.NoCheckpoint)
	text("name", o.Name)
	text("backend", o.Backend)
	toggle("unconfined", o.Unconfined)
	return flags
}
