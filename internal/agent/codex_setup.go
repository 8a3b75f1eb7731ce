package agent

import (
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A tomlTable is a part of Codex's configuration that is passed on whole.
type tomlTable = map[string]any

// carryCodexSetup gives the agent the user's instructions, skills and hooks.
func carryCodexSetup(p *Profile) {
	p.carry("*.md", "skills/*", "prompts", "rules", "agents", "hooks", "hooks.json", "themes", "plugins/cache",
		"memories/memory_summary.md", "memories/MEMORY.md")
	p.expose(filepath.Join(p.request.Dirs.Home, ".agents/skills"))
	p.carryFromParents("AGENTS.override.md", "AGENTS.md", ".agents/skills")
	// Codex reports a damaged file itself.
	own, project := filepath.Join(p.dir, "hooks.json"), filepath.Join(p.request.Workspace, ".codex/hooks.json")
	for _, file := range []referrer{p.usersFile(own), projectsFile(project)} {
		hooks, _ := decodeFile[rawjson.Object](file.path)
		p.followCommands(file, hooks["hooks"])
	}
}

// passCodexSettings returns a file's settings, less those that the jail and the
// gateway take over, and less its secrets. It refers to the files that they name.
func passCodexSettings(p *Profile, path string) (tomlTable, error) {
	all := tomlTable{}
	if err := decodeTOML(path, &all); err != nil {
		return nil, err
	}
	maps.DeleteFunc(all, func(key string, _ any) bool {
		return strings.HasSuffix(key, "_url") || matchesName([]string{
			"mcp_*", "model_providers", "sandbox_*", "permissions", "default_permissions", "otel", "sqlite_home", "log_dir", "cli_auth_*", "profile", "profiles",
		}, key)
	})
	// The rest of it is imported as policy. Codex would drop the proxy's variables.
	if variables, ok := all["shell_environment_policy"].(tomlTable); ok {
		maps.DeleteFunc(variables, func(key string, _ any) bool { return key != "set" })
	}
	from := p.usersFile(path)
	passTable(p, from, all, "")
	p.followCommands(from, jsonOf(tomlTable{"hooks": all["hooks"], "command": all["notify"]}))
	return all, nil
}

// jsonOf returns nothing for a table that JSON cannot hold.
func jsonOf(table tomlTable) []byte {
	object, _ := rawjson.Object{}.With(table)
	return rawjson.Encode(object)
}

func passTable(p *Profile, from referrer, table tomlTable, name string) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		switch value := table[key].(type) {
		case tomlTable:
			passTable(p, from, value, key)
		case []any:
			for _, item := range value {
				if inner, ok := item.(tomlTable); ok {
					passTable(p, from, inner, key)
				}
			}
		case string:
			isPath := strings.HasSuffix(key, "_file") || key == "model_catalog_json" ||
				key == "path" && name == "config" && table["enabled"] != false || key == "source" && table["source_type"] == "local"
			switch {
			case isPath:
				path := p.request.Dirs.Abs(value, p.dir)
				table[key] = path
				p.refer(from, path)
			case secret.Looks(key, value) && (name == "set" || secret.LooksByName(key)):
				delete(table, key)
				p.inform(key + " in " + p.short(from.path) + " looks like a secret and stays outside; to use it, pass --secret NAME=HOST")
			}
		}
	}
}

// withHookTrust returns the settings with the user's answers about their hooks,
// which Codex keeps by the path of the hook's file, repeated for dir.
func withHookTrust(settings tomlTable, outside []string, dir string) tomlTable {
	hooks, _ := settings["hooks"].(tomlTable)
	answers, _ := hooks["state"].(tomlTable)
	if len(answers) == 0 {
		return settings
	}
	moved := maps.Clone(answers)
	for key, answer := range answers {
		for _, prefix := range outside {
			if rest, ok := strings.CutPrefix(key, prefix+"/"); ok {
				moved[dir+"/"+rest] = answer
			}
		}
	}
	settings, hooks = maps.Clone(settings), maps.Clone(hooks)
	settings["hooks"], hooks["state"] = hooks, moved
	return settings
}

// codexProjectServers are the MCP servers that a project's files define. Codex
// must start none of them: the gateway serves those that the user trusts.
type codexProjectServers struct {
	off map[string]codexServer // for the user's configuration
	// insists is set if only a flag can turn one off, and unread if none can.
	insists, unread bool
}

func readCodexProjectServers(p *Profile) codexProjectServers {
	found := codexProjectServers{off: map[string]codexServer{}}
	for _, dir := range policy.Lineage(p.request.Workspace) {
		var config struct {
			Servers map[string]codexServer `toml:"mcp_servers"`
		}
		if policy.Within(p.files.Find(p.request.Dirs.Home).Path, dir) || filepath.Join(dir, ".codex") == p.dir {
			continue // the user's own
		}
		if decodeTOML(filepath.Join(dir, ".codex", codexConfigFile), &config) != nil {
			found.unread = true
		}
		for name, server := range config.Servers {
			switch {
			case server.Command != "":
				found.off[name] = codexServer{Command: "false", Enabled: new(false)}
			case server.URL != "":
				found.off[name] = codexServer{URL: "http://server.invalid", Enabled: new(false)}
			default:
				continue // it only tunes one of the user's
			}
			found.insists = found.insists || server.Enabled != nil && *server.Enabled
		}
	}
	return found
}

// flags outrank the project's files.
func (s codexProjectServers) flags() []string {
	var entries []string
	for _, name := range slices.Sorted(maps.Keys(s.off)) {
		entries = append(entries, string(rawjson.Encode(name))+"={enabled=false}")
	}
	if len(entries) == 0 {
		return nil
	}
	return []string{"-c", "mcp_servers={" + strings.Join(entries, ",") + "}"}
}

// freeName returns a name for one of the gateway's servers that no project's
// entry would be merged into.
func (s codexProjectServers) freeName(name string) string {
	free := name
	for n := 2; s.off[free].Enabled != nil; n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	return free
}
