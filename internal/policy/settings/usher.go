package settings

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// formatVersion is the newest version of usher's settings that it can read.
const formatVersion = 1

// The keys under which Grant saves the user's grants.
const (
	directoriesKey = "permissions.additionalDirectories"
	allowWriteKey  = "sandbox.filesystem.allowWrite"
	allowReadKey   = "sandbox.filesystem.allowRead"
	hostsKey       = "sandbox.network.allowedDomains"
)

// sharedKeys are those that usher, Claude Code and DeepCode have in common.
func (f *file) sharedKeys(paths func(policy.Kind) func(*node)) []key {
	return append(f.listKeys("sandbox.", paths), key{path: directoriesKey, read: f.texts(f.directory)})
}

// listKeys are those that every dialect has, under some prefix.
func (f *file) listKeys(prefix string, paths func(policy.Kind) func(*node)) []key {
	return []key{
		{path: "$schema", read: func(n *node) { f.is(jsonfile.String, n) }},
		{path: prefix + "filesystem.allowWrite", read: paths(policy.Write)},
		{path: prefix + "filesystem.allowRead", read: paths(policy.Read)},
		{path: prefix + "filesystem.denyWrite", read: paths(policy.Protect), restricts: true},
		{path: prefix + "filesystem.denyRead", read: paths(policy.Hide), restricts: true},
		{path: prefix + "network.allowedDomains", read: f.hosts(policy.Host)},
		{path: prefix + "network.deniedDomains", read: f.hosts(policy.DenyHost), restricts: true},
	}
}

func (f *file) usherKeys() []key {
	return append(f.sharedKeys(f.paths), []key{
		{path: "version", read: func(*node) {}}, // knowsVersion has read it
		{path: "sandbox.readOnly", read: f.when("true", func(*node) { f.readOnly = true })},
		{path: "sandbox.filesystem.allowDevices", read: f.paths(policy.Device)},
		{path: "sandbox.network.allowUnixSockets", read: f.paths(policy.Socket)},
		{path: "sandbox.network.allowedRegistries", read: f.list(f.registry)},
		{path: "sandbox.network.publishPorts", read: f.ports(policy.Publish)},
		{path: "sandbox.network.forwardPorts", read: f.ports(policy.Forward)},
		{path: "sandbox.env.pass", read: f.texts(func(n *node) { f.variable(n, policy.Rule{Kind: policy.Env}) })},
		{path: "sandbox.env.set", read: f.values},
		{path: "sandbox.env.deny", read: f.texts(func(n *node) { f.variable(n, policy.Rule{Kind: policy.DenyEnv}) })},
		{path: "sandbox.secrets", read: f.readSecrets},
		{path: "sandbox.limits.processes", read: f.limit(policy.Processes)},
		{path: "sandbox.limits.memory", read: f.limit(policy.Memory)},

		{path: "sandbox.enabled", read: f.when("false", f.userOnly(func(n *node) { f.disabledBy = n.Key.Pos.String() }))},
		{path: "imports", read: f.userOnly(f.imports)},
		{path: "backend", read: f.userOnly(f.chooseBackend)},
		{path: "briefing", read: f.userOnly(f.when("false", func(*node) { f.preferences.NoBriefing = true }))},
		{path: "panelKey", read: f.userOnly(f.panelKey)},
		{path: "plugins", read: f.userOnly(f.fixedPaths(&f.plugins))},
		{path: "checkpoints.maxSize", read: f.userOnly(f.checkpointSize)},
		{path: "checkpoints.maxDays", read: f.userOnly(f.checkpointDays)},
		{path: "daemon.allow.directories", read: f.userOnly(f.fixedPaths(&f.daemon.Directories))},
		{path: "daemon.allow.hosts", read: f.userOnly(f.texts(f.daemonHost))},
		{path: "daemon.allow.shell", read: f.userOnly(f.when("false", func(*node) { f.daemon.NoShell = true }))},
	}...)
}

// knowsVersion comes before all else, as a newer file's keys would only confuse.
func (f *file) knowsVersion(n *node) bool {
	if n == nil {
		return true
	}
	version, whole := wholeNumber(n)
	switch {
	case !whole || version < 1:
		f.report(Error, n, "version must be the number %d", formatVersion)
	case version > formatVersion:
		f.report(Error, n, "these settings are of version %d, and this usher reads up to %d; upgrade usher", version, formatVersion)
	}
	return !f.failed
}

func wholeNumber(n *node) (int, bool) {
	x, err := strconv.ParseFloat(n.Text, 64)
	return int(x), n.Kind == jsonfile.Number && err == nil && x == float64(int(x))
}

func (f *file) userOnly(read func(*node)) func(*node) {
	return func(n *node) {
		if f.isUsers() {
			read(n)
		} else {
			f.report(Error, n.Key, "only your own settings can set %s; move it to %s", f.key.path, f.dirs.Short(userFile(f.dirs)))
		}
	}
}

func (f *file) registry(n *node) {
	if f.oneOf(n, "go", "npm", "pip", "cargo") {
		f.add(n, policy.Rule{Kind: Registry, Target: n.Text})
	}
}

func (f *file) ports(dir policy.Direction) func(*node) {
	return f.list(func(n *node) {
		if port, whole := wholeNumber(n); whole && port >= 1 && port <= 65535 {
			f.add(n, policy.PortRule(dir, port, ""))
		} else if ports, err := policy.ParsePort(dir, n.Text); err == nil && strings.Contains(n.Text, ":") {
			f.add(n, ports.Rule(""))
		} else {
			f.mistake(n, `a port must be a number from 1 to 65535, without quotes, or "OUTSIDE:INSIDE"`)
		}
	})
}

func (f *file) values(n *node) {
	if !f.is(jsonfile.Object, n) {
		return
	}
	seen := make(map[string]bool)
	for _, value := range n.Items {
		switch name := value.Key; {
		case seen[name.Text]:
			f.mistake(name, "%.80q appears twice; keep one", name.Text)
		case value.Kind != jsonfile.String || strings.Contains(value.Text, "\x00"):
			f.mistake(value, "the value of %.80q must be text in quotes", name.Text)
		case strings.HasSuffix(name.Text, "*"):
			f.mistake(name, "%.80q cannot be set; write a variable's whole name", name.Text)
		default:
			f.variable(name, policy.Rule{Kind: policy.Env, Value: &value.Text})
		}
		seen[value.Key.Text] = true
	}
}

func (f *file) limit(resource policy.Resource) func(*node) {
	return func(n *node) {
		amount := n.Text
		if count, whole := wholeNumber(n); whole {
			amount = strconv.Itoa(count)
		}
		if r, err := policy.LimitRule(resource, amount, ""); err != nil {
			f.mistake(n, "%.400v", err)
		} else if resource == policy.Memory || f.is(jsonfile.Number, n) {
			f.add(n, r)
		}
	}
}

// imports reads true, false, or the list of tools whose settings to import.
func (f *file) imports(n *node) {
	if n.Kind == jsonfile.Bool && n.Text == "true" {
		return
	}
	f.notImported = []dialect{claude, codex, deepCode}
	if n.Kind == jsonfile.Bool {
		return
	}
	f.list(func(tool *node) {
		if f.oneOf(tool, "claude", "codex", "deepcode") {
			wanted := map[string]dialect{"claude": claude, "codex": codex, "deepcode": deepCode}[tool.Text]
			f.notImported = slices.DeleteFunc(f.notImported, func(d dialect) bool { return d == wanted })
		}
	})(n)
}

func (f *file) chooseBackend(n *node) {
	if f.oneOf(n, "native", "bwrap", "landlock", "seatbelt") {
		f.backend = n.Text
	}
}

// fixedPaths reads paths that must mean the same in every workspace.
func (f *file) fixedPaths(into *[]string) func(*node) {
	return f.texts(func(n *node) {
		if dir := f.dirs.Expand(n.Text); path.IsAbs(dir) {
			*into = append(*into, path.Clean(dir))
		} else {
			f.mistake(n, "%.80q must be an absolute path, or start with ~/", n.Text)
		}
	})
}

func (f *file) daemonHost(n *node) {
	if host, err := policy.ParseHost(n.Text); err != nil {
		f.mistake(n, "%.400v", err)
	} else {
		f.daemon.Hosts = append(f.daemon.Hosts, host.String())
	}
}
