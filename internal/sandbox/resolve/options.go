package resolve

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sys/dirs"
)

// Options say which sandbox to open. Paths are as a user would type them.
type Options struct {
	// The policy flags.
	Workspace                   string // "" is the current directory
	AddDirs, AllowRead, Hide    []string
	AllowHosts, Registries, Env []string
	Sockets, Devices            []string
	Secrets                     []string
	AllowRemote, AllowPush      []string
	Publish, Forward            []string // PORT or OUTSIDE:INSIDE
	Settings, Plugins           []string
	MaxProcesses, MaxMemory     string
	ReadOnly, NoImport          bool
	Unconfined                  bool
	Checkpoint, NoCheckpoint    bool
	Agent, Backend, Name        string

	// FrontEnd names the way in, for ps and the log.
	FrontEnd string
	// Command is the main program, if there is one. Its install tree is
	// mounted, and an agent is recognised by it.
	Command []string
	// Layers holds more rules, such as those of a seat's environment.
	Layers []policy.Layer
	// Seat is a seat's key. Settings then give denies only, and the private
	// home and the saved grants are the seat's.
	Seat string
	// Bare makes a sandbox for one server. Only the named settings give grants,
	// no live grant reaches it, and its command's arguments are never recorded.
	// With no Workspace, commands start in the private home.
	Bare bool
	// Provider is a seat's own model API.
	Provider *agent.Provider
	// OriginURL is the address of the remote origin, which the caller vouches
	// for. AllowRemote and AllowPush then read no repository.
	OriginURL string
	// HomeKey picks a private home other than the workspace's or the seat's.
	HomeKey string
	// Progress, if set, hears how far a workspace's first checkpoint is.
	Progress func(done, total int64)
	// Environ holds the variables outside; nil means those of this process.
	Environ dirs.Environ
}

// Outside returns the variables outside the sandbox.
func (o *Options) Outside() dirs.Environ {
	if o.Environ == nil {
		return os.Environ()
	}
	return o.Environ
}

// flagLayer returns the rules that the flags state. As in a shell, a relative
// path starts at the current directory.
func (s *Location) flagLayer() (policy.Layer, error) {
	o, layer := &s.Options, policy.Layer{Origin: policy.User}
	if slices.Contains(slices.Concat(o.AddDirs, o.AllowRead, o.Hide, o.Sockets, o.Devices), "") {
		return layer, errors.New("a flag has an empty path; is a variable unset?")
	}
	grant := func(kind policy.Kind, flag string, paths []string) {
		for _, typed := range paths {
			layer.Rules = append(layer.Rules, policy.Rule{Kind: kind, Target: s.Dirs.Abs(typed, s.Cwd), Source: flag, Required: true})
		}
	}
	grant(policy.Write, "--add-dir", o.AddDirs)
	grant(policy.Read, "--allow-read", o.AllowRead)
	grant(policy.Socket, "--socket", o.Sockets)
	grant(policy.Device, "--device", o.Devices)
	for _, typed := range o.Hide {
		// With -C it could mean either, and a deny must not miss. Only the
		// workspace is searched at every depth, as the other could be any size.
		for _, base := range []string{s.Cwd, s.StartDir()} {
			literal := s.Dirs.Abs(typed, base)
			if _, err := os.Lstat(literal); err == nil || !isPattern(typed) {
				layer.Add(policy.Hide, "--hide", literal)
			}
			if isPattern(typed) && (base == s.StartDir() || !strings.HasPrefix(typed, "**")) {
				pattern := dirs.Dirs{Home: policy.EscapeGlob(s.Dirs.Home)}.Abs(typed, policy.EscapeGlob(base))
				layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Hide, Target: pattern, Glob: true, Source: "--hide"})
			}
		}
	}
	layer.Add(policy.Host, "--allow-host", o.AllowHosts...)
	for _, entry := range o.Env {
		layer.Rules = append(layer.Rules, policy.EnvRule(entry, "--env"))
	}
	return layer, errors.Join(
		addPorts(&layer, policy.Publish, o.Publish),
		addPorts(&layer, policy.Forward, o.Forward),
		addLimit(&layer, policy.Processes, o.MaxProcesses, "--max-processes"),
		addLimit(&layer, policy.Memory, o.MaxMemory, "--max-memory"),
	)
}

func addPorts(layer *policy.Layer, dir policy.Direction, ports []string) error {
	for _, typed := range ports {
		m, err := policy.ParsePort(dir, typed)
		if err != nil {
			return fmt.Errorf("--%s: %w", dir, err)
		}
		layer.Rules = append(layer.Rules, m.Rule("--"+string(dir)))
	}
	return nil
}

func addLimit(layer *policy.Layer, resource policy.Resource, amount, flag string) error {
	if amount == "" {
		return nil
	}
	r, err := policy.LimitRule(resource, amount, flag)
	if err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	layer.Rules = append(layer.Rules, r)
	return nil
}

func (o *Options) registryRules() []policy.Rule {
	var rules []policy.Rule
	for _, tool := range o.Registries {
		rules = append(rules, policy.Rule{Kind: settings.Registry, Target: tool, Source: "--allow-registry", Origin: policy.User, Required: true})
	}
	return rules
}

func isPattern(path string) bool { return strings.ContainsAny(path, "*?[{") }
