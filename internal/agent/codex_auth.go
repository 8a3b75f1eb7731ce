package agent

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/rawjson"
)

const codexAuthFile = "auth.json"

// codexAuth is the credentials of Codex's own provider, OpenAI.
type codexAuth struct {
	keys  []*credential
	login *credential
	file  rawjson.Object // auth.json inside

	// variableURL is OPENAI_BASE_URL where a key from the environment follows it.
	// Codex ignores that variable, so nothing that it has stored may go there.
	variableURL string
	backend     *api  // at chatgpt_base_url
	unusable    error // why a stored sign-in cannot be given a stand-in
}

func (a *codexAuth) all() []*credential { return append(present(a.login), a.keys...) }

// codexBackend returns the API that tells Codex the account's region, its limits
// and the workspace's policy. Codex chooses the paths by the URL's ending.
func codexBackend(address string) *api {
	a, prefix := &api{url: strings.TrimRight(address, "/")}, "/api/codex"
	if strings.HasSuffix(a.url, "/backend-api") {
		a.ending, prefix = "/backend-api", "/wham"
	}
	for _, path := range []string{"/accounts/check", "/config/bundle", "/settings/user", "/usage", "/workspace-messages"} {
		a.requests = append(a.requests, "GET "+prefix+path)
	}
	return a
}

// findCodexAuth gives a stand-in to each credential of OpenAI's.
func findCodexAuth(p *Profile, dir string, config codexFile) (*codexAuth, error) {
	env, path := p.request.Env, filepath.Join(dir, codexAuthFile)
	stored, err := load[rawjson.Object](p, path)
	if err != nil {
		return nil, err
	}
	a := &codexAuth{backend: codexBackend(cmp.Or(config.ChatGPTBaseURL, chatgptURL))}
	mode, storedKey := stored.Text("auth_mode"), stored.Text("OPENAI_API_KEY")
	knownMode := mode == "" || strings.EqualFold(mode, "apikey") || mode == "chatgpt"
	signedIn := !knownMode || storedKey != "" || rawjson.Get[string](stored.Child("tokens"), "access_token") != ""

	variable := p.variableKey("CODEX_API_KEY", env.Get("CODEX_API_KEY"))
	if variable == nil && !signedIn {
		variable = p.variableKey("OPENAI_API_KEY", env.Get("OPENAI_API_KEY"))
	}
	a.keys = present(variable)
	if variable != nil && config.OpenAIBaseURL == "" {
		a.variableURL = env.Get("OPENAI_BASE_URL")
	}
	switch {
	case variable != nil && (!signedIn || !knownMode || a.variableURL != ""):
		// From this file, every mode of Codex takes the key.
		a.file = rawjson.Object{"auth_mode": rawjson.Encode("apikey"), "OPENAI_API_KEY": rawjson.Encode(variable.standIn)}
	case !knownMode:
		a.unusable = fmt.Errorf("%s holds a sign-in of the kind %q, which usher cannot keep outside; run `codex login` outside usher, or set CODEX_API_KEY",
			p.short(path), printable.Line(mode))
	case signedIn:
		a.file = stored.Only("auth_mode")
		if key := fixedKey(p.short(path), storedKey); key != nil && mode != "chatgpt" {
			a.keys = append(a.keys, key)
			a.file["OPENAI_API_KEY"] = rawjson.Encode(key.standIn)
		}
		a.addLogin(p, path, stored.Child("tokens"))
	}
	return a, nil
}

func (a *codexAuth) addLogin(p *Profile, path string, entry rawjson.Object) {
	l := &login{
		loginFile: loginFile{
			path: path, lock: path + ".lock",
			entry: "tokens", access: "access_token", refresh: "refresh_token", id: "id_token", refreshedAt: "last_refresh",
		},
		issuer: issuer{
			url: chatgptTokenURL, override: p.request.Env.Get("CODEX_REFRESH_TOKEN_URL_OVERRIDE"),
			fields: map[string]string{"client_id": chatgptClientID},
		},
		signIn: "codex login",
	}
	// Codex reads the plan and the account from the tokens. The real ID token is
	// a secret too, as it can be exchanged for an API key.
	standIn := func(token string) string {
		claims := jwtClaims(token).Only("email", "https://api.openai.com/auth", "https://api.openai.com/profile")
		return jwtStandIn(claims, base64.RawURLEncoding)
	}
	held := l.tokensIn(entry)
	l.standIns = tokens{access: standIn(held.access), id: standIn(held.id)}
	a.login = p.addLogin(l, entry)
	if a.login == nil {
		return
	}
	a.file["tokens"] = rawjson.Encode(l.entryInside(entry, "account_id"))
	a.file["last_refresh"] = rawjson.Encode(time.Now().UTC())
	p.bind(a.backend, a.login)
}

// bindIssuers lets each credential go where Codex sends it when it has been
// given no address.
func (a *codexAuth) bindIssuers(p *Profile, header http.Header) {
	p.bind(&api{url: openaiURL, requests: codexRequests(), header: header}, a.keys...)
	p.bind(&api{url: chatgptURL + "/codex", requests: []string{"GET /models"}}, a.keys...)
	// ChatGPT tells Codex which of these hosts serves the account's region.
	backends := []string{chatgptURL}
	for _, region := range []string{"us", "eu", "gov"} {
		backends = append(backends, "https://"+region+".chatgpt.com/backend-api")
	}
	if host := hostOf(a.backend.url); host != hostOf(chatgptURL) && !a.backend.routed {
		backends = append(backends, "https://"+host+"/backend-api")
	}
	for _, backend := range backends {
		p.bind(&api{url: backend + "/codex", requests: codexRequests(), header: header}, a.login)
	}
}

// routeToIssuer is bindIssuers where Codex must be given one address. It takes
// a key before a login.
func (a *codexAuth) routeToIssuer(p *Profile, header http.Header) *api {
	models, credentials := &api{url: openaiURL, requests: codexRequests(), header: header}, a.keys
	if len(a.keys) == 0 && a.login != nil {
		models.url, credentials = chatgptURL+"/codex", present(a.login)
	}
	p.bind(models, credentials...)
	return models
}

// bindOpenAI binds the credentials for one value of openai_base_url, and
// returns the API that it stands for, or nil if Codex is to choose.
func (a *codexAuth) bindOpenAI(p *Profile, baseURL string) *api {
	if baseURL == "" && a.variableURL == "" && p.request.Unconfined {
		return a.routeToIssuer(p, nil)
	}
	if baseURL == "" && a.variableURL == "" {
		a.bindIssuers(p, nil)
		return nil
	}
	// A route tells Codex at once not to try a WebSocket, which the server behind
	// the variable may not have.
	models := &api{url: cmp.Or(baseURL, a.variableURL), requests: codexRequests(), routed: baseURL == ""}
	p.bind(models, a.all()...)
	return models
}
