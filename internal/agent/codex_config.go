package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"

	"github.com/pelletier/go-toml/v2"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

// An unread is a TOML value that is passed on as it is.
type unread any

// codexChoices are the user's settings that go inside. The list is closed, as
// many of the others can hold a secret.
type codexChoices struct {
	Model            string `toml:"model,omitempty"`
	Provider         string `toml:"model_provider,omitempty"`
	Effort           string `toml:"model_reasoning_effort,omitempty"`
	InstructionsFile string `toml:"model_instructions_file,omitempty"`
	Sandbox          string `toml:"sandbox_mode,omitempty"`

	Approval      unread `toml:"approval_policy,omitempty"`
	WebSearch     unread `toml:"web_search,omitempty"`
	ReviewModel   unread `toml:"review_model,omitempty"`
	PlanEffort    unread `toml:"plan_mode_reasoning_effort,omitempty"`
	Summary       unread `toml:"model_reasoning_summary,omitempty"`
	Verbosity     unread `toml:"model_verbosity,omitempty"`
	ContextWindow unread `toml:"model_context_window,omitempty"`
	CompactAt     unread `toml:"model_auto_compact_token_limit,omitempty"`
	ServiceTier   unread `toml:"service_tier,omitempty"`
	Personality   unread `toml:"personality,omitempty"`
	Instructions  unread `toml:"developer_instructions,omitempty"`
	DocNames      unread `toml:"project_doc_fallback_filenames,omitempty"`
	DocLimit      unread `toml:"project_doc_max_bytes,omitempty"`
	Skills        unread `toml:"skills,omitempty"`
	Agents        unread `toml:"agents,omitempty"`
	TUI           unread `toml:"tui,omitempty"`
	Notice        unread `toml:"notice,omitempty"`

	Features  map[string]unread        `toml:"features,omitempty"`
	Projects  map[string]codexProject  `toml:"projects,omitempty"`
	Providers map[string]codexProvider `toml:"model_providers,omitempty"`
}

// A codexFile is a configuration file of the user's.
type codexFile struct {
	codexChoices
	OpenAIBaseURL string `toml:"openai_base_url"`
}

// A codexConfig is a configuration file that usher writes.
type codexConfig struct {
	codexChoices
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
	URL      string `toml:"url"`
	Approval string `toml:"default_tools_approval_mode"`
	Required bool   `toml:"required"`
}

type codexProvider struct {
	Name       string            `toml:"name"`
	BaseURL    string            `toml:"base_url"`
	EnvKey     string            `toml:"env_key,omitempty"`
	Token      string            `toml:"experimental_bearer_token,omitempty"`
	OpenAIAuth bool              `toml:"requires_openai_auth,omitempty"`
	Query      map[string]string `toml:"query_params,omitempty"`
	Headers    map[string]string `toml:"http_headers,omitempty"`
	EnvHeaders map[string]string `toml:"env_http_headers,omitempty"`
	Auth       unread            `toml:"auth,omitempty"`

	builtin bool
}

func loadCodexFile(p *Profile, path string) (codexFile, error) {
	p.hide(path)
	var file codexFile
	text, err := jsonfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return file, nil
	}
	if err == nil {
		text, err = jsonfile.Decode(path, text)
	}
	if err != nil {
		return file, err
	}
	err = toml.Unmarshal(text, &file)
	if mistake, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := mistake.Position()
		path = fmt.Sprintf("%s:%d:%d", path, line, column)
	}
	if err != nil {
		return file, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

// forJail returns what the agent gets of a file in dir.
func (f codexFile) forJail(p *Profile, dir string) codexConfig {
	if p.request.Seat {
		return codexConfig{codexChoices: codexChoices{Model: f.Model, Provider: f.Provider, Effort: f.Effort}}
	}
	if f.Sandbox == "read-only" {
		p.warn(`sandbox_mode = "read-only" has no effect, as the jail takes the place of Codex's sandbox; use --read-only`)
	}
	if f.InstructionsFile != "" {
		f.InstructionsFile = p.request.Dirs.Abs(f.InstructionsFile, dir)
		p.Layer.Add(policy.Read, p.source(), f.InstructionsFile)
	}
	f.Sandbox, f.Providers = "", nil
	return codexConfig{codexChoices: f.codexChoices}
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
	return s.write(name, text)
}

// route finds the provider's credential and adds its endpoint.
func (c codexProvider) route(p *Profile, dir string) (codexRoute, error) {
	env := p.request.Env
	api := &Endpoint{Upstream: cmp.Or(c.BaseURL, openaiURL), Requests: openaiRequests(), Header: http.Header{}}
	for name, value := range c.Headers {
		api.Header.Set(name, value)
	}
	for name, variable := range c.EnvHeaders {
		if value := env.Get(variable); value != "" {
			api.Header.Set(name, value)
		}
	}
	file := filepath.Join(dir, "auth.json")
	stored, err := load[rawjson.Object](p, file)
	if err != nil {
		return codexRoute{}, err
	}
	r := codexRoute{api: api}
	account, storedKey, from := stored.Child("tokens"), rawjson.Get[string](stored, "OPENAI_API_KEY"), ""
	switch {
	case c.EnvKey != "":
		r.keyName = c.EnvKey
	case c.Token != "":
		api.key, from = c.Token, p.short(filepath.Join(dir, codexConfigFile))
	case c.Auth != nil:
		p.warn("a provider's auth.command is not run; set its env_key to a variable that holds the token")
	case !c.OpenAIAuth:
	case env.Get("CODEX_API_KEY") != "":
		r.keyName = "CODEX_API_KEY"
	case storedKey != "" && rawjson.Get[string](stored, "auth_mode") != "chatgpt":
		api.key, from = storedKey, p.short(file)
	case rawjson.Get[string](account, "access_token") != "":
		api.Upstream, from = cmp.Or(c.BaseURL, chatgptURL), p.short(file)
		if id := rawjson.Get[string](account, "account_id"); id != "" {
			api.Header.Set("ChatGPT-Account-Id", id)
		}
		api.login = &login{
			file: file, lock: file + ".lock", entry: "tokens", access: "access_token", refresh: "refresh_token",
			tokenURL: cmp.Or(env.Get("CODEX_REFRESH_TOKEN_URL_OVERRIDE"), chatgptTokenURL),
			grant:    map[string]string{"client_id": chatgptClientID}, signIn: "codex login",
		}
	default:
		r.keyName = "OPENAI_API_KEY"
	}
	if r.keyName != "" {
		if api.key = env.Get(r.keyName); api.key != "" {
			from = r.keyName
		} else {
			p.warn("no model key or login was found; run `codex login` outside usher, or set %s", r.keyName)
		}
	}
	if c.builtin && r.keyName != "" {
		// Codex ignores this variable, so nothing that it has stored may follow it.
		api.Upstream = cmp.Or(c.BaseURL, env.Get("OPENAI_BASE_URL"), openaiURL)
	}
	api.Upstream = withQuery(api.Upstream, c.Query)
	p.route(from, api)
	return r, nil
}

// withQuery has a provider's parameters added outside, as one may be a key.
func withQuery(base string, params map[string]string) string {
	u, err := url.Parse(base)
	if err != nil || len(params) == 0 {
		return base // the route refuses a bad one
	}
	query := u.Query()
	for name, value := range params {
		query.Set(name, value)
	}
	u.RawQuery = query.Encode()
	return u.String()
}
