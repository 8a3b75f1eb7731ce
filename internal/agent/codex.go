package agent

import (
	"cmp"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
)

func codexAdapter() *Adapter {
	return &Adapter{
		Name: "codex", RuntimeType: "codex", Tested: "0.177.3", TakesMCP: true,
		pkg: "@openai/codex", aliases: []string{"codex-acp"}, Chatter: []string{"raw.githubusercontent.com"},
		efforts: []string{"minimal", "low", "medium", "high", "xhigh", "max"}, survey: surveyCodex,
		usualDir: ".codex", dirVariable: "CODEX_HOME", conversations: conversation.Codex(),
	}
}

const (
	codexConfigFile = "config.toml"
	codexUnconfined = "danger-full-access" // by Codex; the jail confines it
	codexOverride   = `sandbox_mode="` + codexUnconfined + `"`
)

// codex is OpenAI's Codex CLI.
type codex struct {
	profiles map[string]*codexProfile // by the name of the file; config.toml is one
	auth     *codexAuth
	project  codexProjectServers
}

// A codexProfile is one of the user's configuration files, as it will be inside.
type codexProfile struct {
	config    codexConfig
	openai    *api // for openai_base_url; nil if the file has none
	providers map[string]boundProvider
}

func surveyCodex(p *Profile) (cli, error) {
	dir := p.configDir()
	p.history = []string{"sessions", "archived_sessions", "index"}
	p.instructions = []string{"AGENTS.override.md", "AGENTS.md"}
	names := []string{codexConfigFile}
	c := &codex{profiles: make(map[string]*codexProfile), project: readCodexProjectServers(p)}
	if !p.request.Seat {
		carryCodexSetup(p)
		for _, entry := range list(dir) {
			if strings.HasSuffix(entry.Name(), "."+codexConfigFile) {
				names = append(names, entry.Name())
			}
		}
	}
	p.intercept(c.overrides()...)
	layers, err := readCodexLayers(p)
	if err != nil {
		return nil, err
	}
	var base codexFile
	for _, name := range names {
		path := filepath.Join(dir, name)
		p.hide(path)
		var file codexFile
		if err := decodeTOML(path, &file); err != nil {
			return nil, err
		}
		whole := layers.around(file.over(base))
		config, err := file.forJail(p, path)
		if err != nil {
			return nil, err
		}
		c.profiles[name] = &codexProfile{config: config, providers: make(map[string]boundProvider)}
		if name == codexConfigFile {
			base = file
			err = c.bindMain(p, dir, whole)
		} else {
			c.bindProfile(p, dir, c.profiles[name], file, whole)
		}
		if err != nil {
			return nil, err
		}
	}
	if !p.request.Seat {
		p.passSwitches(p.request.Env, []string{"CODEX_*", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"}, "CODEX_SANDBOX_*", "CODEX_MANAGED_*", "CODEX_CI")
	}
	return c, nil
}

// overrides are the flags that outrank a project's configuration.
func (c *codex) overrides() []string {
	return append([]string{"-c", codexOverride}, c.project.flags()...)
}

// bindMain binds every provider that Codex knows without a profile, since a
// flag can choose any of them.
func (c *codex) bindMain(p *Profile, dir string, config codexFile) (err error) {
	if c.auth, err = findCodexAuth(p, dir, config); err != nil {
		return err
	}
	main, chosen := c.profiles[codexConfigFile], cmp.Or(config.Provider, "openai")
	if chosen == "openai" || !p.request.Seat {
		main.openai = c.auth.bindOpenAI(p, config.OpenAIBaseURL)
	}
	for _, id := range slices.Sorted(maps.Keys(config.Providers)) {
		if p.request.Seat && id != chosen {
			continue
		}
		if err := c.addProvider(p, dir, main, id, config.Providers[id]); err != nil && id == chosen {
			p.warn("%v", err)
		}
	}
	switch {
	case strings.HasPrefix(chosen, "amazon-bedrock"):
		p.requirePassed(append(awsIdentities(), "AWS_BEARER_TOKEN_BEDROCK"), "model_provider chooses Amazon Bedrock; keep its key outside with "+
			"--secret AWS_BEARER_TOKEN_BEDROCK=HOST, or put AWS credentials inside the jail with --env and --allow-host")
	case chosen != "openai" && isCodexBuiltin(chosen):
		p.warn("the provider %q is not routed; describe it under [model_providers], or reach it with --forward or --allow-host", chosen)
	case chosen == "openai" && c.auth.unusable != nil:
		return c.auth.unusable
	case chosen == "openai" && len(c.auth.all()) == 0:
		p.warn("no model key or login was found; run `codex login` outside usher, or set OPENAI_API_KEY")
	}
	return nil
}

// bindProfile binds what a profile's file changes. Codex reports a provider
// that cannot be used when the profile is.
func (c *codex) bindProfile(p *Profile, dir string, profile *codexProfile, file, whole codexFile) {
	if file.OpenAIBaseURL != "" {
		profile.openai = c.auth.bindOpenAI(p, whole.OpenAIBaseURL)
	}
	for _, id := range slices.Sorted(maps.Keys(file.Providers)) {
		_ = c.addProvider(p, dir, profile, id, whole.Providers[id])
	}
}

// addProvider keeps an entry even for a provider that cannot be used, so that
// Codex fails at that provider.
func (c *codex) addProvider(p *Profile, dir string, profile *codexProfile, id string, given codexProvider) error {
	bound, err := c.bindProvider(p, dir, id, given)
	if err != nil {
		bound.api = &api{url: "https://" + cmp.Or(hostOf(given.BaseURL), "provider.invalid")}
	}
	profile.providers[id] = bound
	return err
}

func (c *codex) environ(in *Instance) []string {
	env := []string{"CODEX_HOME=" + in.dir, "CODEX_SQLITE_HOME=" + filepath.Join(in.dir, "index")}
	if !in.Adapter.isProgram(in.request.Command) {
		env = append(env, "INITIAL_AGENT_MODE=agent-full-access") // codex-acp's other modes start Codex's sandbox
	}
	return env
}

func (c *codex) configure(in *Instance, servers []Server) error {
	err := errors.Join(migrateCodexHistory(in.state.history), in.state.writeStandIns(codexAuthFile, c.auth.file))
	for name, profile := range c.profiles {
		config := profile.inside(in)
		if name == codexConfigFile {
			config = c.config(in, servers)
		}
		err = errors.Join(err, config.write(in.state, name))
	}
	return err
}

func (p *codexProfile) inside(in *Instance) codexConfig {
	config := p.config
	repeatHookTrust(config.others, []string{in.Profile.dir, in.files.Find(in.Profile.dir).Path}, in.dir)
	if p.openai != nil {
		config.OpenAIBaseURL = in.address(p.openai)
	}
	config.Providers = make(map[string]codexProvider)
	for id, provider := range p.providers {
		config.Providers[id] = provider.inside(in)
	}
	return config
}

// config returns the main configuration for this instance.
func (c *codex) config(in *Instance, servers []Server) codexConfig {
	config := c.profiles[codexConfigFile].inside(in)
	if c.auth.login != nil && (c.auth.backend.url != chatgptURL || c.auth.backend.routed) {
		config.ChatGPTBaseURL = in.address(c.auth.backend)
	}
	config.Sandbox = codexUnconfined
	config.Updates, config.Analytics = new(false), &codexSwitch{}
	// Each of these calls a host that the sandbox refuses, or outlives Codex.
	config.turnOff("remote_plugin", "apps", "daemon_auto_start", "daemon_updates")
	if config.others.Get("plugins") == nil {
		config.turnOff("plugins")
	}
	config.Projects = map[string]codexProject{in.request.Workspace: {c.trust(in, config.Projects)}}
	config.Servers = maps.Clone(c.project.off)
	for _, s := range servers {
		config.Servers[c.project.freeName(s.Name)] = codexServer{URL: s.URL, Approval: "approve", Required: in.request.Seat}
	}
	return config
}

// trust says whether Codex is to read the project's configuration. It is not,
// where the project's servers could not be kept from starting.
func (c *codex) trust(in *Instance, answers map[string]codexProject) string {
	takesFlags := in.Adapter.isProgram(in.request.Command)
	if c.project.unread || c.project.insists && !takesFlags {
		return "untrusted"
	}
	return cmp.Or(answers[in.request.Workspace].Trust, answers[mainWorktree(in.request.Workspace)].Trust, "trusted")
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
	return append(c.overrides(), args...), nil
}
