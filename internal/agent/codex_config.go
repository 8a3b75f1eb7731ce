package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/tomlfile"
)

// An unread is a TOML value that is passed on as it is.
type unread any

// codexChoices are the user's settings that usher reads or changes.
type codexChoices struct {
	Model          string `toml:"model,omitempty"`
	Provider       string `toml:"model_provider,omitempty"`
	Effort         string `toml:"model_reasoning_effort,omitempty"`
	Sandbox        string `toml:"sandbox_mode,omitempty"`
	OpenAIBaseURL  string `toml:"openai_base_url,omitempty"`
	ChatGPTBaseURL string `toml:"chatgpt_base_url,omitempty"`
	LoginMethod    unread `toml:"forced_login_method,omitempty"`
	LoginWorkspace unread `toml:"forced_chatgpt_workspace_id,omitempty"`

	Features  map[string]unread        `toml:"features,omitempty"`
	Projects  map[string]codexProject  `toml:"projects,omitempty"`
	Providers map[string]codexProvider `toml:"model_providers,omitempty"`
}

// A codexFile is a configuration file of the user's.
type codexFile struct{ codexChoices }

// A codexConfig is a configuration file that usher writes.
type codexConfig struct {
	codexChoices
	others *jsonfile.Node // the user's other settings, which the fields replace

	Approval    string                      `toml:"approval_policy,omitempty"`
	WebSearch   string                      `toml:"web_search,omitempty"`
	Skills      unread                      `toml:"skills,omitempty"`
	Agents      unread                      `toml:"agents,omitempty"`
	Permission  string                      `toml:"default_permissions,omitempty"`
	Permissions map[string]codexPermissions `toml:"permissions,omitempty"`
	Updates     *bool                       `toml:"check_for_update_on_startup,omitempty"`
	Analytics   *codexSwitch                `toml:"analytics,omitempty"`
	Servers     map[string]codexServer      `toml:"mcp_servers,omitempty"`
}

type codexPermissions struct {
	Filesystem map[string]string `toml:"filesystem"`
}

type codexSwitch struct {
	Enabled bool `toml:"enabled"`
}

type codexProject struct {
	Trust string `toml:"trust_level"`
}

type codexServer struct {
	URL      string `toml:"url,omitempty"`
	Command  string `toml:"command,omitempty"`
	Approval string `toml:"default_tools_approval_mode,omitempty"`
	Required bool   `toml:"required,omitempty"`
	Enabled  *bool  `toml:"enabled,omitempty"`
}

// decodeTOML leaves value as it is if there is no such file.
func decodeTOML[T any](path string, value *T) error {
	text, err := jsonfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		text, err = jsonfile.Decode(path, text)
	}
	if err != nil {
		return err
	}
	err = toml.Unmarshal(text, value)
	if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := mistake.Position()
		path = fmt.Sprintf("%s:%d:%d", path, line, column)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// forJail returns what the agent gets of the file at path, less providers and addresses.
func (f codexFile) forJail(p *Profile, path string) (codexConfig, error) {
	if p.request.Seat {
		return codexConfig{codexChoices: codexChoices{
			Model: f.Model, Provider: f.Provider, Effort: f.Effort, LoginMethod: f.LoginMethod, LoginWorkspace: f.LoginWorkspace,
		}}, nil
	}
	if f.Sandbox == "read-only" {
		p.warn(`sandbox_mode = "read-only" has no effect, as the jail takes the place of Codex's sandbox; use --read-only`)
	}
	f.Sandbox, f.OpenAIBaseURL, f.ChatGPTBaseURL, f.Providers = "", "", "", nil
	others, err := passCodexSettings(p, path)
	return codexConfig{codexChoices: f.codexChoices, others: others}, err
}

func (c *codexConfig) turnOff(features ...string) {
	all := make(map[string]unread)
	maps.Copy(all, c.Features)
	for _, name := range features {
		all[name] = false
	}
	c.Features = all
}

func (c codexConfig) write(s *state, name string) error {
	text, err := toml.Marshal(c)
	if err != nil {
		return err
	}
	all, err := tomlfile.Parse(name, text)
	if err != nil {
		return err
	}
	if c.others != nil {
		all.Items = slices.Concat(c.others.Items, all.Items)
	}
	if text, err = tomlfile.Encode(all); err != nil {
		return err
	}
	return s.write(name, text)
}
