package agent

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	piAuthFile   = "auth.json"
	piModelsFile = "models.json"
)

// A piProvider is a provider's entry in models.json inside, less its addresses.
type piProvider struct {
	entry  rawjson.Object
	api    *api // for its baseUrl; nil if it has none
	models []piModel
}

type piModel struct {
	entry rawjson.Object
	api   *api // nil if it has no baseUrl of its own
}

func (p piProvider) inside(in *Instance) rawjson.Object {
	withURL := func(entry rawjson.Object, a *api) rawjson.Object {
		entry = entry.Without()
		if a != nil {
			entry["baseUrl"] = rawjson.Encode(in.address(a))
		}
		return entry
	}
	entry := withURL(p.entry, p.api)
	var models []rawjson.Object
	for _, m := range p.models {
		models = append(models, withURL(m.entry, m.api))
	}
	if models != nil {
		entry["models"] = rawjson.Encode(models)
	}
	return entry
}

// A piSource is all that pi knows of one provider outside.
type piSource struct {
	*Profile
	id, dir string
	builtin piBuiltin
	given   rawjson.Object // from models.json
	stored  rawjson.Object // from auth.json
}

// bindProviders gives a stand-in to each credential of each provider.
func (c *pi) bindProviders(p *Profile, dir string) error {
	models, err := load[struct{ Providers map[string]rawjson.Object }](p, filepath.Join(dir, piModelsFile))
	if err != nil {
		return err
	}
	stored, err := load[rawjson.Object](p, filepath.Join(dir, piAuthFile))
	if err != nil {
		return err
	}
	builtins := piBuiltins()
	ids := slices.Concat(slices.Collect(maps.Keys(builtins)), slices.Collect(maps.Keys(models.Providers)), slices.Collect(maps.Keys(stored)))
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		c.bindProvider(piSource{p, id, dir, builtins[id], models.Providers[id], stored.Child(id)})
	}
	if len(p.described)+len(p.requirements) == 0 {
		p.warn("no model key or login was found; use /login in pi outside usher, or set ANTHROPIC_API_KEY or OPENAI_API_KEY")
	}
	return nil
}

func (c *pi) bindProvider(s piSource) {
	baseURL, models := s.given.Text("baseUrl"), rawjson.Get[[]rawjson.Object](s.given, "models")
	hasURL := func(model rawjson.Object) bool { return model.Text("baseUrl") != "" }
	isCloud := len(s.builtin.urls) == 0 && len(s.builtin.variables) > 0
	if isCloud || baseURL == "" && len(s.builtin.urls) == 0 && !slices.ContainsFunc(models, hasURL) {
		c.leaveUnbound(s, isCloud)
		return
	}
	provider := piProvider{entry: s.given.Only("name", "api", "compat", "authHeader")}
	keys := present(c.storedCredential(s))
	if key := s.key(s.given.Text("apiKey"), piModelsFile, 0); key != nil {
		keys = append(keys, key)
		provider.entry["apiKey"] = rawjson.Encode(key.standIn)
	}
	// pi ignores the base-URL variables, so nothing that it has stored follows them.
	variableURL := ""
	if len(keys) == 0 && baseURL == "" && (s.id == "anthropic" || s.id == "openai") {
		variableURL = s.request.Env.Get(strings.ToUpper(s.id) + "_BASE_URL")
	}
	for _, name := range s.builtin.variables {
		keys = append(keys, present(s.variableKey(name, s.request.Env.Get(name)))...)
	}
	if len(keys) == 0 {
		return
	}

	header, headerKeys := s.headers(provider.entry)
	for _, model := range models {
		entry := model.Without("baseUrl", "headers", "apiKey")
		headerKeys = append(headerKeys, s.headerStandIns(entry, rawjson.Get[map[string]string](model, "headers"))...)
		provider.models = append(provider.models, piModel{entry: entry})
	}
	if overrides := s.given.Child("modelOverrides"); len(overrides) > 0 {
		for id := range overrides {
			entry := overrides.Child(id).Without("headers")
			headerKeys = append(headerKeys, s.headerStandIns(entry, rawjson.Get[map[string]string](overrides.Child(id), "headers"))...)
			overrides[id] = rawjson.Encode(entry)
		}
		provider.entry["modelOverrides"] = rawjson.Encode(overrides)
	}
	bind := func(address string) *api {
		a := &api{url: address, requests: piRequests(), header: header}
		s.bind(a, slices.Concat(keys, headerKeys)...)
		return a
	}
	switch address := cmp.Or(baseURL, variableURL); {
	case address != "":
		provider.api = bind(address)
	case s.request.Unconfined && len(s.builtin.urls) > 0:
		provider.api = bind(s.builtin.urls[0])
	default:
		for _, address := range s.builtin.urls {
			bind(address)
		}
	}
	for i, model := range models {
		if hasURL(model) {
			provider.models[i].api = bind(model.Text("baseUrl"))
		}
	}
	if len(provider.entry)+len(provider.models) > 0 || provider.api != nil {
		c.providers[s.id] = provider
	}
}

// leaveUnbound says what to do about a provider whose address usher does not
// know. If it is the one to use, pi would turn to another, so it must not start.
func (c *pi) leaveUnbound(s piSource, isCloud bool) {
	if !isCloud && len(s.stored) == 0 {
		return // an extension may define it, and find its own key
	}
	message := fmt.Sprintf("usher cannot keep the credential of pi's provider %q outside; give the provider a baseUrl and api in %s",
		s.id, s.short(filepath.Join(s.dir, piModelsFile)))
	if isCloud {
		message = fmt.Sprintf("usher does not know the address of pi's provider %q; keep its key outside with --secret %s=HOST, "+
			"or put its credentials inside the jail with --env and --allow-host", s.id, s.builtin.variables[0])
	}
	// pi itself fails when a flag names a provider that has no key.
	byFlag := slices.Contains(s.request.Command, "--provider") || slices.Contains(s.request.Command, "--model")
	switch {
	case s.id == c.settings.Text("defaultProvider") && !byFlag:
		s.requirePassed(s.builtin.variables, message)
	case len(s.stored) > 0:
		s.warn("%s", message)
	}
}

// storedCredential returns the provider's key or login in auth.json, or nil.
func (c *pi) storedCredential(s piSource) *credential {
	if s.stored.Text("type") != "oauth" {
		key := s.key(s.stored.Text("key"), piAuthFile, untilRejected)
		if key != nil {
			c.auth[s.id] = rawjson.Encode(rawjson.Object{"type": rawjson.Encode("api_key"), "key": rawjson.Encode(key.standIn)})
		}
		return key
	}
	path := filepath.Join(s.dir, piAuthFile)
	l := &login{
		loginFile: loginFile{path: path, lock: path + ".lock", entry: s.id, access: "access", refresh: "refresh", expires: "expires"},
		issuer:    piIssuer(s.id, s.stored), signIn: "pi, then /login",
	}
	if s.id == "openai-codex" { // pi reads the account from the token, in this encoding
		account := rawjson.Object{"chatgpt_account_id": rawjson.Encode(s.stored.Text("accountId"))}
		l.standIns.access = jwtStandIn(rawjson.Object{"https://api.openai.com/auth": rawjson.Encode(account)}, base64.RawStdEncoding)
	}
	login := s.addLogin(l, s.stored)
	if login != nil {
		c.auth[s.id] = rawjson.Encode(l.entryInside(s.stored, "type", "accountId", "clientId", "scopes"))
	}
	return login
}

// key returns the credential for a value in one of pi's files, or nil.
func (s piSource) key(value, file string, maxAge time.Duration) *credential {
	name := s.short(filepath.Join(s.dir, file))
	if line, ok := strings.CutPrefix(value, "!"); ok {
		return commandKey("the command for "+s.id+" in "+name, shellCommand(line), maxAge)
	}
	return fixedKey(name, s.expand(value))
}

// expand fills variables into a value. As in pi, an unset one leaves nothing.
func (s piSource) expand(value string) string {
	env := slices.Concat(s.request.Env, variablesIn(s.stored.Child("env")))
	complete := true
	value = os.Expand(value, func(name string) string {
		if name == "$" || name == "!" {
			return name
		}
		complete = complete && env.Get(name) != ""
		return env.Get(name)
	})
	if !complete {
		return ""
	}
	return value
}

// headers returns the provider's headers that are added outside. Those that a
// command prints get stand-ins in entry.
func (s piSource) headers(entry rawjson.Object) (http.Header, []*credential) {
	header, printed := http.Header{}, map[string]string{}
	for name, value := range rawjson.Get[map[string]string](s.given, "headers") {
		if strings.HasPrefix(value, "!") {
			printed[name] = value
		} else {
			header.Set(name, s.expand(value))
		}
	}
	return header, s.headerStandIns(entry, printed)
}

// headerStandIns gives entry these headers, each with a stand-in for its value.
func (s piSource) headerStandIns(entry rawjson.Object, headers map[string]string) []*credential {
	var keys []*credential
	inside := rawjson.Object{}
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if key := s.key(headers[name], piModelsFile, 0); key != nil {
			keys = append(keys, key)
			inside[name] = rawjson.Encode(key.standIn)
			entry["headers"] = rawjson.Encode(inside)
		}
	}
	return keys
}
