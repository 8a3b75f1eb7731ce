package agent

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
	"github.com/usher/usher/internal/sys/tomlfile"
)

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
func passCodexSettings(p *Profile, path string) (*jsonfile.Node, error) {
	raw, err := jsonfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	all, err := tomlfile.Parse(path, raw)
	if err != nil {
		return nil, err
	}
	dropKeys(all, func(key string) bool {
		return strings.HasSuffix(key, "_url") || matchesName([]string{
			"mcp_*", "model_providers", "sandbox_*", "permissions", "default_permissions", "otel", "sqlite_home", "log_dir", "cli_auth_*", "profile", "profiles",
		}, key)
	})
	// The rest of it is imported as policy. Codex would drop the proxy's variables.
	dropKeys(all.Get("shell_environment_policy"), func(key string) bool { return key != "set" })
	from := p.usersFile(path)
	passTable(p, from, all, "")
	p.followCommands(from, tomlfile.JSON(all.Get("hooks")))
	p.followCommands(from, rawjson.Encode(rawjson.Object{"command": tomlfile.JSON(all.Get("notify"))}))
	return all, nil
}

func dropKeys(table *jsonfile.Node, drop func(key string) bool) {
	if table != nil && table.Kind == jsonfile.Object {
		table.Items = slices.DeleteFunc(table.Items, func(item *jsonfile.Node) bool { return drop(item.Key.Text) })
	}
}

// passTable goes through a table, or a list of them, that stands under name.
func passTable(p *Profile, from referrer, table *jsonfile.Node, name string) {
	holds := func(key, text string) bool { return table.Get(key) != nil && table.Get(key).Text == text }
	var secrets []string
	for _, item := range table.Items {
		if item.Key == nil {
			passTable(p, from, item, name)
			continue
		}
		key := item.Key.Text
		isPath := strings.HasSuffix(key, "_file") || key == "model_catalog_json" ||
			key == "path" && name == "config" && !holds("enabled", "false") || key == "source" && holds("source_type", "local")
		switch {
		case item.Kind != jsonfile.String:
			passTable(p, from, item, key)
		case isPath:
			item.Text = p.request.Dirs.Abs(item.Text, p.dir)
			p.refer(from, item.Text)
		case secret.Looks(key, item.Text) && (name == "set" || secret.LooksByName(key)):
			secrets = append(secrets, key)
			p.inform(key + " in " + p.short(from.path) + " looks like a secret and stays outside; to use it, pass --secret NAME=HOST")
		}
	}
	dropKeys(table, func(key string) bool { return slices.Contains(secrets, key) })
}

// repeatHookTrust repeats for dir the user's answers about their hooks, which
// Codex keeps by the path of the hook's file.
func repeatHookTrust(settings *jsonfile.Node, outside []string, dir string) {
	answers := settings.Get("hooks", "state")
	if answers == nil || answers.Kind != jsonfile.Object {
		return
	}
	for _, answer := range answers.Items {
		for _, prefix := range outside {
			if rest, ok := strings.CutPrefix(answer.Key.Text, prefix+"/"); ok && answers.Get(dir+"/"+rest) == nil {
				moved := *answer
				moved.Key = &jsonfile.Node{Text: dir + "/" + rest}
				answers.Items = append(answers.Items, &moved)
			}
		}
	}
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
