package agent

import (
	"errors"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/rawjson"
)

func piAdapter() *Adapter {
	return &Adapter{
		Name: "pi", RuntimeType: "pi", Tested: "1.10.0", TakesMCP: true, pkg: "@earendil-works/pi-coding-agent",
		efforts: []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"}, survey: surveyPi,
	}
}

// pi is the pi coding agent.
type pi struct {
	settings  rawjson.Object
	providers map[string]piProvider
	auth      rawjson.Object // auth.json inside
}

func surveyPi(p *Profile) (cli, error) {
	dir := p.configDir("PI_CODING_AGENT_DIR", ".pi/agent")
	p.history = []string{"sessions"}
	// A project's APPEND_SYSTEM.md would take the place of the user's, but one of these is always read.
	p.instructions = []string{"AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD", "AGENTS.md"}
	c := &pi{settings: rawjson.Object{}, providers: map[string]piProvider{}, auth: rawjson.Object{}}
	if provider := p.request.Provider; provider != nil {
		return c, c.bindDeclared(p, provider)
	}
	settings, err := load[rawjson.Object](p, filepath.Join(dir, "settings.json"))
	if err != nil {
		return nil, err
	}
	c.settings = settings.Only("defaultProvider", "defaultModel", "defaultThinkingLevel")
	if !p.request.Seat {
		c.settings = settings.Without("httpProxy", "sessionDir")
		p.carry(dir, "*.md", "*.MD", "skills/*", "prompts", "themes", "extensions", "npm", "git", "bin", "keybindings.json")
		p.expose(filepath.Join(p.request.Dirs.Home, ".agents/skills"))
		for _, key := range []string{"skills", "prompts", "themes", "extensions"} {
			c.carryListed(p, dir, key)
		}
	}
	return c, c.bindProviders(p, dir)
}

// carryListed makes the plain paths in a list of the settings readable.
func (c *pi) carryListed(p *Profile, dir, key string) {
	paths := rawjson.Get[[]string](c.settings, key)
	for i, path := range paths {
		if path != "" && !strings.ContainsAny(path[:1], "!+-") && !strings.ContainsAny(path, "*:") {
			paths[i] = p.request.Dirs.Abs(path, dir)
			p.Layer.Add(policy.Read, p.source(), paths[i])
			c.settings[key] = rawjson.Encode(paths)
		}
	}
}

func (c *pi) environ(in *Instance) []string {
	return []string{"PI_CODING_AGENT_DIR=" + in.dir, "PI_OFFLINE=1"}
}

func (c *pi) configure(in *Instance, servers []Server) error {
	providers, entries := rawjson.Object{}, rawjson.Object{}
	for id, provider := range c.providers {
		providers[id] = rawjson.Encode(provider.inside(in))
	}
	for _, s := range servers {
		entries[s.Name] = rawjson.Encode(rawjson.Object{"url": rawjson.Encode(s.URL), "exposure": rawjson.Encode("direct")})
	}
	settings := c.settings.Without()
	if len(in.routes) > 0 {
		settings["transport"] = rawjson.Encode("sse") // a route carries no WebSocket
	}
	return errors.Join(
		in.state.write("settings.json", rawjson.Encode(settings)),
		in.state.writeStandIns(piAuthFile, c.auth),
		in.state.write(piModelsFile, rawjson.Encode(rawjson.Object{"providers": rawjson.Encode(providers)})),
		in.state.write("mcp.json", rawjson.Encode(rawjson.Object{"mcpServers": rawjson.Encode(entries)})),
	)
}

// arguments adds nothing: pi has no sandbox and asks no questions.
func (c *pi) arguments(_ *Instance, args []string) ([]string, error) { return args, nil }
