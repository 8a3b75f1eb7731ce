package agent

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A Provider is a model API of the operator's choosing, for one seat.
type Provider struct {
	ID, BaseURL string
	KeyFile     string
	API         string          // "openai-chat" (also if empty), "anthropic-messages" or "google"
	Model       string          // the one to use
	Models      json.RawMessage // optional: a list in pi's format, which describes it
}

// CheckProvider returns what the adapter refuses about a provider, if any.
func (a *Adapter) CheckProvider(p *Provider) error {
	switch {
	case p == nil:
		return nil
	case a.Name != "pi":
		return fmt.Errorf("%s takes no provider; leave it out, or choose the pi adapter", a.Name)
	case !isWord(p.ID, "_-"):
		return fmt.Errorf("%q is not a provider's id; use letters, digits, _ and -", printable.Line(p.ID))
	case p.piAPI() == "":
		return fmt.Errorf("%q is not a provider's api; choose openai-chat, anthropic-messages or google", printable.Line(p.API))
	case p.Model == "":
		return fmt.Errorf("the provider %s needs a model; name one", p.ID)
	default:
		return a.Check(Turn{Model: p.Model})
	}
}

func (p *Provider) piAPI() string {
	return map[string]string{
		"": "openai-completions", "openai-chat": "openai-completions",
		"anthropic-messages": "anthropic-messages", "google": "google-generative-ai",
	}[p.API]
}

// piRequests returns the requests of one of pi's APIs, or nil if it has no route.
func piRequests(api string) []string {
	switch api {
	case "anthropic-messages":
		return anthropicRequests()
	case "openai-completions", "openai-responses":
		return openaiRequests()
	case "openai-codex-responses":
		return []string{"POST /codex/responses"}
	case "google-generative-ai":
		return []string{"POST /models/*:streamGenerateContent", "POST /models/*:generateContent"}
	default:
		return nil
	}
}

// A piRoute stands in for one of pi's providers.
type piRoute struct {
	id         string
	keyName    string         // the variable that holds the stand-in
	definition rawjson.Object // its entry in models.json, with no address or secret
	api        *Endpoint
}

// A piBuiltin is what pi knows of a provider without being told.
type piBuiltin struct {
	api, url, urlName string
	keyNames          []string
}

func piBuiltins() map[string]piBuiltin {
	return map[string]piBuiltin{
		"anthropic":    {"anthropic-messages", anthropicURL, "ANTHROPIC_BASE_URL", []string{"ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_OAUTH_TOKEN", "ANTHROPIC_API_KEY"}},
		"openai":       {"openai-responses", openaiURL, "OPENAI_BASE_URL", []string{"OPENAI_API_KEY"}},
		"openai-codex": {api: "openai-codex-responses", url: strings.TrimSuffix(chatgptURL, "/codex")},
	}
}

func (c *pi) add(p *Profile, credential string, r piRoute) {
	if r.keyName == "" { // pi knows its own variables, and which header each is for
		r.keyName = fmt.Sprintf("USHER_MODEL_KEY_%d", len(c.routes)+1)
		r.definition["apiKey"] = rawjson.Encode("${" + r.keyName + "}")
	}
	p.route(credential, r.api)
	c.routes = append(c.routes, r)
}

func (c *pi) routeDeclared(p *Profile, provider *Provider) error {
	p.hide(provider.KeyFile)
	key, err := jsonfile.Read(provider.KeyFile)
	if err != nil {
		return fmt.Errorf("the key of the provider %s: %w", provider.ID, err)
	}
	if strings.TrimSpace(string(key)) == "" {
		return fmt.Errorf("%s is empty; put the key of the provider %s in it", provider.KeyFile, provider.ID)
	}
	models := withoutAddresses(rawjson.Object{"models": provider.Models})
	if !slices.ContainsFunc(models, func(m rawjson.Object) bool { return rawjson.Get[string](m, "id") == provider.Model }) {
		models = append(models, rawjson.Object{"id": rawjson.Encode(provider.Model)})
	}
	c.settings["defaultProvider"], c.settings["defaultModel"] = rawjson.Encode(provider.ID), rawjson.Encode(provider.Model)
	c.add(p, p.short(provider.KeyFile), piRoute{
		id: provider.ID, definition: rawjson.Object{"api": rawjson.Encode(provider.piAPI()), "models": rawjson.Encode(models)},
		api: &Endpoint{Upstream: provider.BaseURL, Requests: piRequests(provider.piAPI()), key: string(key)},
	})
	return nil
}

// withoutAddresses returns a provider's models, less what would lead around
// the route or could be a secret.
func withoutAddresses(provider rawjson.Object) []rawjson.Object {
	models := rawjson.Get[[]rawjson.Object](provider, "models")
	for i, m := range models {
		models[i] = m.Without("baseUrl", "headers", "apiKey")
	}
	return models
}

// routeProviders routes each provider that the user can use outside.
func (c *pi) routeProviders(p *Profile, dir string) error {
	models, err := load[struct{ Providers map[string]rawjson.Object }](p, filepath.Join(dir, "models.json"))
	if err != nil {
		return err
	}
	stored, err := load[rawjson.Object](p, filepath.Join(dir, "auth.json"))
	if err != nil {
		return err
	}
	ids := slices.Concat(slices.Collect(maps.Keys(piBuiltins())), slices.Collect(maps.Keys(models.Providers)))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		c.routeProvider(p, dir, id, models.Providers[id], stored.Child(id))
	}
	chosen := rawjson.Get[string](c.settings, "defaultProvider")
	switch {
	case chosen != "" && !slices.ContainsFunc(c.routes, func(r piRoute) bool { return r.id == chosen }):
		p.warn("the provider %q has no credential that can be kept outside; give it a baseUrl, api and apiKey in %s, or pass its key with --env and its host with --allow-host",
			chosen, p.short(filepath.Join(dir, "models.json")))
	case len(c.routes) == 0:
		p.warn("no model key or login was found; use /login in pi outside usher, or set ANTHROPIC_API_KEY or OPENAI_API_KEY")
	}
	return nil
}

// routeProvider looks for a credential in pi's own order.
func (c *pi) routeProvider(p *Profile, dir, id string, given, stored rawjson.Object) {
	env, builtin, authFile := p.request.Env, piBuiltins()[id], filepath.Join(dir, "auth.json")
	api := &Endpoint{
		Upstream: cmp.Or(rawjson.Get[string](given, "baseUrl"), builtin.url),
		Requests: piRequests(cmp.Or(rawjson.Get[string](given, "api"), builtin.api)), Header: http.Header{},
	}
	if api.Upstream == "" || api.Requests == nil {
		return
	}
	for name, value := range rawjson.Get[map[string]string](given, "headers") {
		api.Header.Set(name, piValue(p, id, value))
	}
	r := piRoute{id: id, api: api, definition: piDefinition(given)}
	from := p.short(authFile)
	if rawjson.Get[string](stored, "type") == "oauth" {
		api.login = piLogin(authFile, id, stored)
	} else if api.key = piValue(p, id, rawjson.Get[string](stored, "key")); api.key == "" {
		api.key, from = piValue(p, id, rawjson.Get[string](given, "apiKey")), p.short(filepath.Join(dir, "models.json"))
	}
	for _, name := range builtin.keyNames {
		if api.login == nil && api.key == "" {
			api.key, from, r.keyName = env.Get(name), name, name
			// pi ignores this variable, so nothing that it has stored may follow it.
			api.Upstream = cmp.Or(rawjson.Get[string](given, "baseUrl"), env.Get(builtin.urlName), builtin.url)
		}
	}
	switch {
	case api.login == nil && api.key == "":
		return
	case id == "anthropic" && (api.login != nil || strings.Contains(api.key, "sk-ant-oat")):
		api.disguise = asAnthropicLogin
	case id == "openai" && api.login != nil:
		// pi leaves these out for a login only when it sees OpenAI's own address.
		r.definition["compat"] = json.RawMessage(`{"supportsMaxOutputTokens":false,"supportsExplicitPromptCacheMode":false,"supportsLongCacheRetention":false}`)
	case id == "openai-codex":
		api.disguise = asChatGPTLogin(rawjson.Get[string](stored, "accountId"))
	}
	c.add(p, from, r)
}

// piDefinition returns what the agent gets of a provider's entry in models.json.
func piDefinition(given rawjson.Object) rawjson.Object {
	definition := given.Only("name", "api", "compat", "authHeader")
	if models := withoutAddresses(given); models != nil {
		definition["models"] = rawjson.Encode(models)
	}
	if overrides := given.Child("modelOverrides"); len(overrides) > 0 {
		for model := range overrides {
			overrides[model] = rawjson.Encode(overrides.Child(model).Without("headers"))
		}
		definition["modelOverrides"] = rawjson.Encode(overrides)
	}
	return definition
}

// piValue fills the variables into a provider's key or header.
func piValue(p *Profile, provider, value string) string {
	if strings.HasPrefix(value, "!") {
		p.warn(`the provider %q takes a value from a command, which is not run; use a variable, as in "$NAME"`, provider)
		return ""
	}
	return os.Expand(value, func(name string) string {
		if name == "$" || name == "!" {
			return name
		}
		return p.request.Env.Get(name)
	})
}

// asChatGPTLogin makes a stand-in a JWT, from which pi reads the account's id.
func asChatGPTLogin(account string) func(string) string {
	claims := rawjson.Object{"https://api.openai.com/auth": rawjson.Encode(rawjson.Object{"chatgpt_account_id": rawjson.Encode(account)})}
	return func(standIn string) string {
		return "e30." + base64.RawStdEncoding.EncodeToString(rawjson.Encode(claims)) + "." + standIn
	}
}

// piLogin returns nil for a provider whose logins usher cannot refresh.
func piLogin(file, id string, stored rawjson.Object) *login {
	l := &login{file: file, lock: file + ".lock", entry: id, access: "access", refresh: "refresh", expires: "expires", signIn: "pi, then /login"}
	switch id {
	case "anthropic":
		l.tokenURL, l.grant = anthropicTokenURL, map[string]string{"client_id": anthropicClientID}
	case "openai-codex":
		l.tokenURL, l.grant, l.form = chatgptTokenURL, map[string]string{"client_id": chatgptClientID}, true
	case "openai":
		l.tokenURL, l.form = "https://auth.openai.com/api/accounts/oauth/token", true
		l.grant = map[string]string{"client_id": rawjson.Get[string](stored, "clientId"), "resource": openaiURL}
	default:
		return nil
	}
	return l
}
