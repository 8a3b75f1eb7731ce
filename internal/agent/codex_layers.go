package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/usher/usher/internal/sys/rawjson"
)

// codexLayers are the sources of Codex's configuration that may say where a
// credential goes, besides the user's files. A project's is not among them.
type codexLayers struct {
	system  codexFile // below the user's files
	flags   codexFile // above them
	managed codexFile // above all
}

// codexRequirements are an administrator's limits that bear on the jail.
type codexRequirements struct {
	SandboxModes   []string `toml:"allowed_sandbox_modes"`
	Profiles       unread   `toml:"allowed_permission_profiles"`
	Network        unread   `toml:"experimental_network"`
	ChatGPTBaseURL string   `toml:"chatgpt_base_url"`
	Permissions    struct {
		Filesystem struct {
			DenyRead []string `toml:"deny_read"`
		}
	}
}

// readCodexLayers fails, naming the setting, if an administrator's cannot hold
// inside the jail. Codex reads their files itself.
func readCodexLayers(p *Profile) (codexLayers, error) {
	dir := p.request.systemPath("/etc/codex")
	system, managed, limits := filepath.Join(dir, codexConfigFile), filepath.Join(dir, "managed_config.toml"), filepath.Join(dir, "requirements.toml")
	p.requireReadable(system, managed, limits)
	var layers codexLayers
	var required codexRequirements
	if err := cmp.Or(decodeTOML(system, &layers.system), decodeTOML(managed, &layers.managed), decodeTOML(limits, &required)); err != nil {
		return layers, err
	}
	layers.managed.ChatGPTBaseURL = cmp.Or(required.ChatGPTBaseURL, layers.managed.ChatGPTBaseURL)
	if p.Adapter.isProgram(p.request.Command) {
		layers.flags = codexFlags(p.request.Command[1:])
	}
	switch {
	case p.request.Unconfined:
	case layers.system.checkTokens() != nil:
		return layers, managedError(system, layers.system.checkTokens())
	case layers.managed.checkManaged() != nil:
		return layers, managedError(managed, layers.managed.checkManaged())
	case required.check() != nil:
		return layers, managedError(limits, required.check())
	}
	return layers, nil
}

func (r codexRequirements) check() error {
	setting := ""
	switch {
	case r.SandboxModes != nil && !slices.Contains(r.SandboxModes, codexUnconfined):
		setting = "allowed_sandbox_modes"
	case r.Profiles != nil:
		setting = "allowed_permission_profiles"
	case r.Network != nil:
		setting = "experimental_network"
	case len(r.Permissions.Filesystem.DenyRead) > 0:
		setting = "permissions.filesystem.deny_read"
	default:
		return nil
	}
	return fmt.Errorf("its %s demands Codex's own sandbox, which cannot start inside the jail", setting)
}

func (f codexFile) checkTokens() error {
	for _, id := range slices.Sorted(maps.Keys(f.Providers)) {
		if f.Providers[id].Token != "" {
			return fmt.Errorf("its model_providers.%s.experimental_bearer_token would put a credential inside the jail", id)
		}
	}
	return nil
}

// checkManaged refuses what usher would have to replace, and cannot outrank.
func (f codexFile) checkManaged() error {
	if f.Sandbox != "" && f.Sandbox != codexUnconfined {
		return errors.New("its sandbox_mode demands Codex's own sandbox, which cannot start inside the jail")
	}
	urls := map[string]string{"openai_base_url": f.OpenAIBaseURL, "chatgpt_base_url": f.ChatGPTBaseURL}
	for _, id := range slices.Sorted(maps.Keys(f.Providers)) {
		if f.Providers[id].Auth != nil {
			return fmt.Errorf("its model_providers.%s.auth would run inside the jail and leave the token there", id)
		}
		urls["model_providers."+id+".base_url"] = withQuery(f.Providers[id].BaseURL, f.Providers[id].Query)
	}
	for _, setting := range slices.Sorted(maps.Keys(urls)) {
		if urls[setting] != "" && needsRoute(urls[setting]) {
			return fmt.Errorf("its %s is not a plain https:// URL of another machine, so usher cannot add the key to its requests", setting)
		}
	}
	return f.checkTokens()
}

// codexFlags returns what the -c flags of a command line set.
func codexFlags(args []string) codexFile {
	var all codexFile
	for i, arg := range args {
		if arg == "--" {
			break
		}
		flag, setting, joined := strings.Cut(arg, "=")
		if flag != "-c" && flag != "--config" {
			continue
		}
		if !joined && i+1 < len(args) {
			setting = args[i+1]
		}
		var one codexFile
		if toml.Unmarshal([]byte(setting), &one) != nil {
			// Codex takes a value that is not TOML as a string.
			key, value, _ := strings.Cut(setting, "=")
			_ = toml.Unmarshal(append([]byte(key+"="), rawjson.Encode(value)...), &one)
		}
		all = one.over(all)
	}
	return all
}

// over returns the file with its choice of provider, its addresses and its
// providers completed from a lower layer.
func (f codexFile) over(lower codexFile) codexFile {
	f.Provider = cmp.Or(f.Provider, lower.Provider)
	f.OpenAIBaseURL = cmp.Or(f.OpenAIBaseURL, lower.OpenAIBaseURL)
	f.ChatGPTBaseURL = cmp.Or(f.ChatGPTBaseURL, lower.ChatGPTBaseURL)
	providers := map[string]codexProvider{}
	maps.Copy(providers, lower.Providers)
	for id, provider := range f.Providers {
		providers[id] = provider.over(lower.Providers[id])
	}
	f.Providers = providers
	return f
}

// around returns the user's configuration as Codex would see it among the layers.
func (l codexLayers) around(user codexFile) codexFile {
	return l.managed.over(l.flags.over(user.over(l.system)))
}
