package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

func codexAdapter() *Adapter {
	return &Adapter{
		Name: "codex", RuntimeType: "codex", Tested: "0.177.3", TakesMCP: true,
		pkg: "@openai/codex", aliases: []string{"codex-acp"},
		efforts: []string{"minimal", "low", "medium", "high", "xhigh", "max"}, survey: surveyCodex,
	}
}

const (
	codexConfigFile = "config.toml"
	codexUnconfined = "danger-full-access" // by Codex; the jail confines it
	codexOverride   = `sandbox_mode="` + codexUnconfined + `"`
)

// codex is OpenAI's Codex CLI.
type codex struct {
	files  map[string]codexConfig // config.toml and the profiles beside it
	routes []codexRoute
}

// A codexRoute stands in for one of the user's providers.
type codexRoute struct {
	id      string // in the user's configuration
	keyName string // the variable that holds the stand-in
	api     *Endpoint
}

func surveyCodex(p *Profile) (cli, error) {
	dir := p.configDir("CODEX_HOME", ".codex")
	p.history = []string{"sessions", "archived_sessions", "index"}
	names := []string{codexConfigFile}
	if !p.request.Seat {
		p.carry(dir, "*.md", "skills/*", "prompts", "rules")
		p.expose(filepath.Join(p.request.Dirs.Home, ".agents/skills"))
		for _, entry := range list(dir) {
			if strings.HasSuffix(entry.Name(), "."+codexConfigFile) {
				names = append(names, entry.Name())
			}
		}
	}
	p.intercept("-c", codexOverride)
	c := &codex{files: make(map[string]codexConfig)}
	var base codexFile
	for _, name := range names {
		file, err := loadCodexFile(p, filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		if name == codexConfigFile {
			file.Provider = cmp.Or(file.Provider, "openai")
			base = file
		}
		if file.Provider, err = c.route(p, dir, file, base); err != nil {
			return nil, err
		}
		c.files[name] = file.forJail(p, dir)
	}
	return c, nil
}

// route routes the provider that a file chooses, and returns its id inside.
func (c *codex) route(p *Profile, dir string, file, base codexFile) (string, error) {
	id := file.Provider
	if id == "" {
		return "", nil
	}
	if !slices.ContainsFunc(c.routes, func(r codexRoute) bool { return r.id == id }) {
		provider, custom := file.Providers[id]
		if !custom {
			provider, custom = base.Providers[id]
		}
		if !custom && id != "openai" {
			p.warn("the provider %q is not routed; describe it under [model_providers], or reach it with --forward or --allow-host", id)
			return id, nil
		}
		if id == "openai" { // Codex lets no entry replace its own
			provider = codexProvider{BaseURL: cmp.Or(file.OpenAIBaseURL, base.OpenAIBaseURL), OpenAIAuth: true, builtin: true}
		}
		r, err := provider.route(p, dir)
		if err != nil {
			return "", err
		}
		r.id, r.keyName = id, cmp.Or(r.keyName, fmt.Sprintf("USHER_MODEL_KEY_%d", len(c.routes)+1))
		if slices.ContainsFunc(c.routes, func(other codexRoute) bool { return other.keyName == r.keyName }) {
			r.keyName += fmt.Sprintf("_%d", len(c.routes)+1)
		}
		c.routes = append(c.routes, r)
	}
	return "usher-" + id, nil
}

func (c *codex) environ(in *Instance) []string {
	env := []string{"CODEX_HOME=" + in.dir, "CODEX_SQLITE_HOME=" + filepath.Join(in.dir, "index")}
	if !in.Adapter.isProgram(in.request.Command) {
		env = append(env, "INITIAL_AGENT_MODE=agent-full-access") // codex-acp's other modes start Codex's sandbox
	}
	for _, r := range c.routes {
		env = append(env, r.keyName+"="+r.api.StandIn)
	}
	return env
}

func (c *codex) configure(in *Instance, servers []Server) error {
	var err error
	for name, config := range c.files {
		if name == codexConfigFile {
			config = c.config(in, servers)
		}
		err = errors.Join(err, config.write(in.state, name))
	}
	return err
}

// config returns the main configuration for this instance.
func (c *codex) config(in *Instance, servers []Server) codexConfig {
	config := c.files[codexConfigFile]
	config.Sandbox = codexUnconfined
	config.Updates, config.Analytics = new(false), &codexSwitch{}
	// Each of these calls a host that the sandbox refuses, or outlives Codex.
	config.turnOff("plugins", "apps", "daemon_auto_start", "daemon_updates")
	config.Projects = map[string]codexProject{in.request.Workspace: {cmp.Or(config.Projects[in.request.Workspace].Trust, "trusted")}}
	config.Providers, config.Servers = make(map[string]codexProvider), make(map[string]codexServer)
	for _, r := range c.routes {
		name := r.id
		if r.api.Upstream == openaiURL || r.api.Upstream == chatgptURL {
			name = "OpenAI" // by which Codex knows that the server can compact a conversation
		}
		config.Providers["usher-"+r.id] = codexProvider{Name: name, BaseURL: in.urls[r.api], EnvKey: r.keyName}
	}
	for _, s := range servers {
		config.Servers[s.Name] = codexServer{URL: s.URL, Approval: "approve", Required: in.request.Seat}
	}
	return config
}

// arguments turns Codex's own sandbox off, which cannot start inside the jail.
// The flag outranks a project's configuration, and suits every subcommand.
func (c *codex) arguments(_ *Instance, args []string) ([]string, error) {
	args = slices.Clone(args)
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, mode, joined := strings.Cut(arg, "=")
		if flag != "--sandbox" && flag != "-s" {
			continue
		}
		at, prefix := i, flag+"="
		if !joined && i+1 < len(args) {
			at, prefix, mode = i+1, "", args[i+1]
		}
		switch mode {
		case "workspace-write": // which is what the jail enforces
			args[at] = prefix + codexUnconfined
		case "read-only":
			return nil, errors.New("codex's own read-only sandbox cannot start inside usher's; leave that flag out and use: usher run --read-only -- codex")
		}
	}
	return append([]string{"-c", codexOverride}, args...), nil
}
