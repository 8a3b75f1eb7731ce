package settings

import (
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// CodexFile is where a project keeps its settings for Codex.
const CodexFile = ".codex/config.toml"

func (f *file) codexKeys() []key {
	const (
		write  = "sandbox_workspace_write."
		shell  = "shell_environment_policy."
		byName = "usher opens hosts by name; allow them with --allow-host"
	)
	return slices.Concat(
		f.unhonoured(write, "network_access", byName),
		f.unhonoured(write, "exclude_slash_tmp exclude_tmpdir_env_var", "the sandbox has a /tmp of its own"),
		f.unhonoured(shell, "inherit ignore_default_excludes set experimental_use_profile filters", "Codex applies it to its own commands"),
		[]key{
			{path: "sandbox_mode", read: f.codexMode, restricts: true},
			{path: "default_permissions", read: f.codexProfile, restricts: true},
			{path: shell + "exclude", read: f.texts(f.codexExclude), restricts: true},
			{path: shell + "include_only", read: f.codexIncludeOnly, restricts: true},
			// Codex joins a relative root to the directory of its file.
			{path: write + "writable_roots", read: f.texts(func(n *node) { f.addPath(n, policy.Write, path.Dir(f.path), true) })},
		},
	)
}

// isCodexTable reports whether a key at the top is none of the sandbox's, and
// points out a sandbox key that a table's header has captured.
func (f *file) isCodexTable(n *node) bool {
	switch n.Key.Text {
	case "sandbox":
		f.report(policy.Warning, n.Key, "Codex has no such key; write sandbox_mode, or [sandbox_workspace_write]")
	case "mcp_servers", "projects", "model_providers":
		for _, entry := range n.Items {
			if mode := entry.Get("sandbox_mode"); mode != nil {
				f.warnAs(policy.Grave, mode.Key, "sandbox_mode does nothing here, as it belongs to the table above it; move it to the top of the file")
			}
		}
	case "permissions", "profiles", "model", "profile", "features", "tools", "notice", "notify", "history":
	default:
		return false
	}
	return true
}

func (f *file) codexMode(n *node) {
	switch {
	case !f.oneOf(n, "read-only", "workspace-write", "danger-full-access"):
	case n.Text == "read-only":
		f.codexReadOnly(n)
	case n.Text == "danger-full-access":
		f.ignoreKey(n, staysOn)
	}
}

// codexReadOnly holds for Codex alone: it is that agent's mode, not a fact of the project.
func (f *file) codexReadOnly(n *node) {
	if f.agent != "codex" && f.place != byName {
		f.report(policy.Warning, n, "this makes the sandbox read-only for Codex alone; for another command, pass --read-only")
		return
	}
	f.readOnly = true
	f.warnAs(policy.Action, n, "this makes the sandbox read-only; to let Codex write, change it or pass --no-import")
}

func (f *file) codexExclude(n *node) {
	if policy.CheckEnvName(n.Text) != nil || strings.ContainsAny(n.Text, "?[") {
		f.add(n, policy.Rule{Kind: policy.DenyEnv, Target: n.Text}.Ignore("Codex applies this pattern to its own commands"))
		return
	}
	f.variable(n, policy.Rule{Kind: policy.DenyEnv})
}

func (f *file) codexIncludeOnly(n *node) {
	if !f.is(jsonfile.Array, n) || len(n.Items) == 0 {
		return
	}
	f.ignoreKey(n, "Codex applies it to its own commands")
	keepsProxy := slices.ContainsFunc(n.Items, func(name *node) bool {
		matches, _ := path.Match(strings.ToUpper(name.Text), "HTTPS_PROXY")
		return matches
	})
	if !keepsProxy {
		f.report(policy.Warning, n.Key, `include_only takes from Codex's commands the variables that lead to usher's proxy; add "*_PROXY" and "*CERT*"`)
	}
}

// codexProfile reads the permission profile that n names, and those that it extends.
func (f *file) codexProfile(n *node) {
	writes := false
	for seen := map[string]bool{}; f.is(jsonfile.String, n) && !seen[n.Text]; {
		seen[n.Text] = true
		profile := f.tree.Get("permissions", n.Text)
		switch {
		case n.Text == ":workspace" || n.Text == ":danger-full-access":
			return
		case profile == nil && n.Text != ":read-only":
			f.warnAs(policy.Grave, n, "the profile %.80q is not in this file, so usher applies none of its rules; list its denies in usher's settings", n.Text)
			return
		}
		writes = f.codexPaths(profile.Get("filesystem"), f.root) || writes
		f.codexDomains(profile.Get("network"))
		if profile.Get("extends") == nil {
			break
		}
		n = profile.Get("extends")
	}
	if !writes && !f.failed {
		f.codexReadOnly(n)
	}
}

// codexPaths reads a table of paths and their access, and reports whether it
// lets anything be written.
func (f *file) codexPaths(table *node, base string) (writes bool) {
	if table == nil || !f.is(jsonfile.Object, table) {
		return false
	}
	for _, access := range table.Items {
		name := *access.Key
		switch {
		case name.Text == ":workspace_roots" || name.Text == ":project_roots" || name.Text == ":cwd":
			name.Text = "."
		case strings.HasPrefix(name.Text, ":") || access.Kind == jsonfile.Number || f.isFull():
			continue // the system and temporary directories, and the depth of Codex's scan
		}
		switch at := f.dirs.Abs(name.Text, base); {
		case access.Kind == jsonfile.Object:
			writes = f.codexPaths(access, at) || writes
		case !f.oneOf(access, "read", "write", "deny", "none"):
		case access.Text == "write":
			if writes = true; at != f.root {
				f.addPath(&name, policy.Write, base, false)
			}
		case access.Text != "read":
			f.addPath(&name, policy.Hide, base, false)
		case at != f.root && policy.Within(at, f.root):
			f.addPath(&name, policy.Protect, base, false)
		case !policy.Within(f.root, at):
			f.addPath(&name, policy.Read, base, false)
		}
	}
	return writes
}

func (f *file) codexDomains(network *node) {
	domains, enabled := network.Get("domains"), network.Get("enabled")
	if domains == nil || !f.is(jsonfile.Object, domains) {
		return
	}
	for _, verdict := range domains.Items {
		kind := policy.DenyHost
		if !f.oneOf(verdict, "allow", "deny", "none") || verdict.Text == "allow" && (enabled == nil || enabled.Text != "true") {
			continue
		} else if verdict.Text == "allow" {
			kind = policy.Host
		}
		names := []string{verdict.Key.Text}
		if domain, withApex := strings.CutPrefix(verdict.Key.Text, "**."); withApex {
			names = []string{domain, "*." + domain}
		}
		for _, name := range names {
			if host, err := policy.ParseHost(name); err != nil {
				f.skip(verdict.Key, kind, err.Error())
			} else {
				f.add(verdict.Key, policy.Rule{Kind: kind, Target: host.String()})
			}
		}
	}
}
