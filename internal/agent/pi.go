package agent

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/sys/rawjson"
)

func piAdapter() *Adapter {
	return &Adapter{
		Name: "pi", RuntimeType: "pi", Tested: "1.10.0", TakesMCP: true, pkg: "@earendil-works/pi-coding-agent",
		efforts: []string{"off", "minimal", "low", "medium", "high", "xhigh", "max"}, survey: surveyPi,
		usualDir: ".pi/agent", dirVariable: "PI_CODING_AGENT_DIR", conversations: conversation.Pi(),
	}
}

// pi is the pi coding agent.
type pi struct {
	settings  rawjson.Object
	providers map[string]piProvider
	auth      rawjson.Object // auth.json inside
	trust     rawjson.Object // trust.json inside
	// serversOff are those of the user's that the project turns off.
	serversOff []string
}

func surveyPi(p *Profile) (cli, error) {
	dir := p.configDir()
	p.history = []string{"sessions"}
	// A project's APPEND_SYSTEM.md would take the place of the user's, but one of these is always read.
	p.instructions = append(piContextFiles(), "AGENTS.md")
	c := &pi{settings: rawjson.Object{}, providers: map[string]piProvider{}, auth: rawjson.Object{}, trust: rawjson.Object{}}
	c.hideProjectServers(p)
	if provider := p.request.Provider; provider != nil {
		return c, c.bindDeclared(p, provider)
	}
	settings, err := load[rawjson.Object](p, filepath.Join(dir, "settings.json"))
	if err != nil {
		return nil, err
	}
	c.settings = settings.Only("defaultProvider", "defaultModel", "defaultThinkingLevel")
	if !p.request.Seat {
		c.carrySetup(p, settings)
	}
	if err := c.bindProviders(p, dir); err != nil {
		return nil, err
	}
	if !p.request.Seat {
		// pi sets the others for the commands that it runs.
		p.passSwitches(p.request.Env, []string{"PI_*"}, "PI_CODING_AGENT", "PI_MODEL", "PI_PROVIDER", "PI_REASONING_LEVEL")
	}
	return c, nil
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
		if !slices.Contains(c.serversOff, s.Name) {
			entries[s.Name] = rawjson.Encode(rawjson.Object{"url": rawjson.Encode(s.URL), "exposure": rawjson.Encode("direct")})
		}
	}
	trust := in.state.read("trust.json")
	maps.Copy(trust, c.trust)
	settings := c.settings.Without()
	if len(in.routes) > 0 {
		settings["transport"] = rawjson.Encode("sse") // a route carries no WebSocket
	}
	return errors.Join(
		in.state.write("settings.json", rawjson.Encode(settings)),
		in.state.write("trust.json", rawjson.Encode(trust)),
		in.state.writeStandIns(piAuthFile, c.auth),
		in.state.write(piModelsFile, rawjson.Encode(rawjson.Object{"providers": rawjson.Encode(providers)})),
		in.state.write("mcp.json", rawjson.Encode(rawjson.Object{"mcpServers": rawjson.Encode(entries)})),
	)
}

// arguments adds nothing: pi has no sandbox and asks no questions.
func (c *pi) arguments(_ *Instance, args []string) ([]string, error) { return args, nil }
