package agent

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy/secret"
)

// A codexProvider is an entry under model_providers.
type codexProvider struct {
	Name       string            `toml:"name,omitempty"`
	BaseURL    string            `toml:"base_url,omitempty"`
	EnvKey     string            `toml:"env_key,omitempty"`
	Token      string            `toml:"experimental_bearer_token,omitempty"`
	Auth       *codexCommand     `toml:"auth,omitempty"`
	OpenAIAuth *bool             `toml:"requires_openai_auth,omitempty"`
	Query      map[string]string `toml:"query_params,omitempty"`
	Headers    map[string]string `toml:"http_headers,omitempty"`
	EnvHeaders map[string]string `toml:"env_http_headers,omitempty"`
	SignIn     unread            `toml:"gateway_oauth,omitempty"`

	AWS            *codexAWS `toml:"aws,omitempty"`
	WireAPI        unread    `toml:"wire_api,omitempty"`
	WebSockets     unread    `toml:"supports_websockets,omitempty"`
	WebSearch      unread    `toml:"supports_standalone_web_search,omitempty"`
	RequestRetries unread    `toml:"request_max_retries,omitempty"`
	StreamRetries  unread    `toml:"stream_max_retries,omitempty"`
	StreamTimeout  unread    `toml:"stream_idle_timeout_ms,omitempty"`
}

type codexAWS struct {
	Profile string `toml:"profile,omitempty"`
	Region  string `toml:"region,omitempty"`
}

// A codexCommand prints a provider's token.
type codexCommand struct {
	Command   string   `toml:"command"`
	Args      []string `toml:"args"`
	Dir       string   `toml:"cwd,omitempty"`
	RefreshMS *int64   `toml:"refresh_interval_ms,omitempty"`
}

// over returns the provider with what it leaves out taken from a lower layer.
func (c codexProvider) over(lower codexProvider) codexProvider {
	merged := func(lower, upper map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, lower)
		maps.Copy(all, upper)
		return all
	}
	c.Name, c.BaseURL = cmp.Or(c.Name, lower.Name), cmp.Or(c.BaseURL, lower.BaseURL)
	c.EnvKey, c.Token = cmp.Or(c.EnvKey, lower.EnvKey), cmp.Or(c.Token, lower.Token)
	c.Auth, c.OpenAIAuth = cmp.Or(c.Auth, lower.Auth), cmp.Or(c.OpenAIAuth, lower.OpenAIAuth)
	c.Query, c.Headers = merged(lower.Query, c.Query), merged(lower.Headers, c.Headers)
	c.EnvHeaders = merged(lower.EnvHeaders, c.EnvHeaders)
	return c
}

// A boundProvider is a provider's entry inside, less its address.
type boundProvider struct {
	entry codexProvider
	api   *api
}

func (b boundProvider) inside(in *Instance) codexProvider {
	if b.api != nil {
		b.entry.BaseURL = in.address(b.api)
	}
	return b.entry
}

// codexRequests are OpenAI's, and those of Codex's own tools.
func codexRequests() []string {
	return append(openaiRequests(), "POST /alpha/search", "POST /images/generations", "POST /images/edits", "POST /memories/trace_summarize")
}

// bindProvider puts a stand-in where the provider's credential is. dir is the
// directory of the user's configuration.
func (c *codex) bindProvider(p *Profile, dir, id string, given codexProvider) (boundProvider, error) {
	entry := given
	entry.Token, entry.Auth, entry.SignIn = "", nil, nil
	entry.BaseURL, entry.Query, entry.Headers, entry.EnvHeaders = "", nil, nil, nil
	if isCodexBuiltin(id) {
		return boundProvider{entry: entry}, nil // the entry only tunes it
	}
	a := &api{url: withQuery(cmp.Or(given.BaseURL, openaiURL), given.Query), requests: codexRequests(), header: given.header(p)}
	bound := boundProvider{entry, a}
	if given.SignIn != nil {
		return bound, fmt.Errorf("the provider %q signs in by gateway_oauth, whose tokens usher cannot keep outside; give it an env_key or an auth.command", id)
	}
	if hostOf(a.url) == "" {
		return bound, fmt.Errorf("the base_url of the provider %q is not valid; write it as https://HOST[:PORT][/PATH]", id)
	}
	var key *credential
	switch {
	case given.EnvKey != "":
		if key = p.variableKey(given.EnvKey, p.request.Env.Get(given.EnvKey)); key == nil {
			return bound, fmt.Errorf("the provider %q takes its key from %s; set that variable", id, given.EnvKey)
		}
	case strings.TrimSpace(given.Token) != "":
		key = fixedKey(p.short(filepath.Join(dir, codexConfigFile)), given.Token)
		bound.entry.Token = key.standIn
	case given.Auth != nil:
		key = given.Auth.key(p, dir, id)
		bound.entry.Auth = &codexCommand{Command: "echo", Args: []string{key.standIn}}
	case given.OpenAIAuth != nil && *given.OpenAIAuth:
		switch {
		case given.BaseURL == "" && p.request.Unconfined:
			bound.api = c.auth.routeToIssuer(p, a.header)
		case given.BaseURL == "" && !needsRoute(a.url):
			bound.api = nil // Codex then chooses the address by the credential
			c.auth.bindIssuers(p, a.header)
		default:
			p.bind(a, c.auth.all()...)
		}
		return bound, nil
	case needsRoute(a.url) || p.request.Unconfined:
		key = noKey()
		bound.entry.Token = key.standIn // a route takes no request without one
	case len(a.header) > 0:
		// Headers are added to requests with a stand-in, so one of them holds it.
		name := slices.Min(slices.Collect(maps.Keys(a.header)))
		key = fixedKey(fmt.Sprintf("the header %s of %s", name, id), a.header.Get(name))
		a.header.Del(name)
		bound.entry.Headers = map[string]string{name: key.standIn}
	default:
		key = noKey()
	}
	p.bind(a, key)
	return bound, nil
}

func isCodexBuiltin(id string) bool {
	return slices.Contains([]string{"openai", "ollama", "lmstudio"}, id) || strings.HasPrefix(id, "amazon-bedrock")
}

func (c codexProvider) header(p *Profile) http.Header {
	header := http.Header{}
	set := func(name, value string) {
		if strings.TrimSpace(value) != "" {
			header.Set(name, value)
		}
	}
	for name, value := range c.Headers {
		set(name, value)
	}
	for name, variable := range c.EnvHeaders {
		set(name, p.request.Env.Get(variable))
	}
	return header
}

func (c codexCommand) key(p *Profile, dir, provider string) *credential {
	program := c.Command
	if strings.Contains(program, "/") {
		program = p.request.Dirs.Abs(program, p.request.Dirs.Abs(cmp.Or(c.Dir, "."), dir))
	}
	maxAge := 5 * time.Minute
	if c.RefreshMS != nil {
		maxAge = cmp.Or(time.Duration(*c.RefreshMS)*time.Millisecond, untilRejected)
	}
	return commandKey("auth.command of "+provider, secret.Command{Argv: append([]string{program}, c.Args...)}, maxAge)
}

// withQuery has a provider's parameters added outside, as one may be a key.
func withQuery(base string, params map[string]string) string {
	u, err := url.Parse(base)
	if err != nil || len(params) == 0 {
		return base
	}
	query := u.Query()
	for name, value := range params {
		query.Set(name, value)
	}
	u.RawQuery = query.Encode()
	return u.String()
}
