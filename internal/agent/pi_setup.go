package agent

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/rawjson"
)

func piContextFiles() []string {
	return []string{"AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD"}
}

// carrySetup gives the agent the user's settings, and all that they refer to.
func (c *pi) carrySetup(p *Profile, settings rawjson.Object) {
	c.settings = settings.Without("httpProxy", "sessionDir")
	p.carry("*.md", "*.MD", "skills/*", "prompts", "themes", "extensions", "agents", "npm", "git", "bin", "keybindings.json")
	p.expose(filepath.Join(p.request.Dirs.Home, ".agents/skills"))
	p.carryFromParents(append(piContextFiles(), ".agents/skills")...)
	from := p.usersFile(filepath.Join(p.dir, "settings.json"))
	for _, key := range []string{"skills", "prompts", "themes", "extensions", "packages"} {
		c.carryListed(p, from, key)
	}
	// Of the user's answers to "trust this project?", only these bear on it.
	answers, _ := decodeFile[rawjson.Object](filepath.Join(p.dir, "trust.json")) // pi asks again
	c.trust = answers.Only(policy.Lineage(p.request.Workspace)...)
}

// carryListed makes the plain paths in a list of the settings readable.
func (c *pi) carryListed(p *Profile, from referrer, key string) {
	items := rawjson.Get[[]json.RawMessage](c.settings, key)
	for i, item := range items {
		described := rawjson.AsObject(item) // a package may be an object
		name := cmp.Or(described.Text("source"), rawjson.Object{"": item}.Text(""))
		if name == "" || strings.ContainsAny(name[:1], "!+-") || strings.ContainsAny(name, "*:") || key == "packages" && !strings.ContainsAny(name[:1], "./~") {
			continue
		}
		path := p.request.Dirs.Abs(name, p.dir)
		if isScript(path) {
			p.followScript(from, path)
		} else if p.refer(from, path) && key != "packages" {
			p.exposeLinks(path, linkDepth)
		}
		items[i] = rawjson.Encode(path)
		if len(described) > 0 {
			described["source"] = items[i]
			items[i] = rawjson.Encode(described)
		}
		c.settings[key] = rawjson.Encode(items)
	}
}

// hideProjectServers keeps pi from starting a project's servers, for which it
// has no switch short of distrusting all the project's files. The gateway
// serves those that the user trusts.
func (c *pi) hideProjectServers(p *Profile) {
	path := filepath.Join(p.request.Workspace, ".pi/mcp.json")
	project, err := decodeFile[rawjson.Object](path)
	servers, defines := project.Child("mcpServers"), err != nil
	for name := range servers {
		server := servers.Child(name)
		defines = defines || server.Has("command") || server.Has("url")
		if string(server["enabled"]) == "false" {
			c.serversOff = append(c.serversOff, name)
		}
	}
	if defines {
		p.Layer.Rules = append(p.Layer.Rules, policy.Rule{Kind: policy.Hide, Target: path, Source: p.source(), Detail: "usher starts its servers once you trust it"})
	}
}
