package agent

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	claudeLoginName = ".credentials.json"
	// maxClaudeConfig bounds .claude.json, which grows with every project.
	maxClaudeConfig = 64 << 20
)

// claudeAuth is the credentials that Claude Code finds inside, and their API.
type claudeAuth struct {
	api     *api   // nil where Claude Code chooses the address
	urlName string // the variable for api's address

	helper     *credential // apiKeyHelper
	consoleKey *credential
	login      rawjson.Object // the content of .credentials.json, or nil
	account    json.RawMessage
	// keyAnswer is "approved" or "rejected" for ANTHROPIC_API_KEY, or "" to have
	// Claude Code ask.
	keyAnswer string
}

// claudeConfig is what .claude.json says of the user's account.
type claudeConfig struct {
	PrimaryAPIKey         string // left by signing in to a Console account
	OAuthAccount          json.RawMessage
	CustomAPIKeyResponses map[string][]string
	Projects              map[string]json.RawMessage
}

// claudeAccountRequests tell Claude Code who is signed in, what the plan offers
// and what the organisation's policy is.
func claudeAccountRequests() []string {
	return []string{
		"GET /api/oauth/profile", "POST /api/oauth/validate", "GET /api/oauth/usage", "GET /api/oauth/claude_cli/roles",
		"GET /api/claude_cli_profile", "GET /api/claude_cli/bootstrap", "GET /api/claude_code_penguin_mode",
		"GET /api/claude_code/policy_limits", "GET /api/hello", "HEAD /api/hello",
	}
}

// bindCredentials gives a stand-in to each credential that Claude Code could
// use, given the variables that it would see outside.
func (c *claude) bindCredentials(p *Profile, dir string, env dirs.Environ, helper string) error {
	if helper != "" {
		c.auth.helper = claudeHelperKey(helper, env)
	}
	p.hide(filepath.Join(dir, claudeLoginName))
	config := readClaudeConfig(p, dir)
	if !p.request.Seat {
		c.project = rawjson.AsObject(config.Projects[mainWorktree(p.request.Workspace)]).Only("hasClaudeMdExternalIncludesApproved", "hasClaudeMdExternalIncludesWarningShown")
	}
	if platform, ok := chosenPlatform(env); ok {
		c.bindPlatform(p, platform, env)
		return nil
	}
	login, err := c.addLogin(p, dir)
	if err != nil {
		return err
	}
	c.auth.account = config.OAuthAccount
	c.auth.consoleKey = fixedKey(p.short(claudeConfigPath(p, dir)), config.PrimaryAPIKey)
	token := p.variableKey("ANTHROPIC_AUTH_TOKEN", env.Get("ANTHROPIC_AUTH_TOKEN"))
	key := p.variableKey("ANTHROPIC_API_KEY", env.Get("ANTHROPIC_API_KEY"))
	keys := present(token, key, c.auth.helper)
	logins := present(p.variableKey("CLAUDE_CODE_OAUTH_TOKEN", env.Get("CLAUDE_CODE_OAUTH_TOKEN")), login, c.auth.consoleKey)
	if len(keys)+len(logins) == 0 {
		p.warn("no model key or login was found; sign in with `claude` outside usher, or set ANTHROPIC_API_KEY or CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`)")
		return nil
	}

	models := &api{url: cmp.Or(env.Get("ANTHROPIC_BASE_URL"), anthropicURL), requests: anthropicRequests(), header: claudeHeaders(env)}
	models.requests = append(models.requests, "HEAD /api/hello") // it warms the connection up
	if env.Get("ANTHROPIC_BASE_URL") != "" || p.request.Unconfined {
		c.auth.api, c.auth.urlName = models, "ANTHROPIC_BASE_URL"
	}
	gateway := hostOf(models.url) != hostOf(anthropicURL)
	c.auth.keyAnswer = config.answerTo(env.Get("ANTHROPIC_API_KEY"))
	if c.auth.keyAnswer == "" && (gateway || len(logins) == 0) {
		c.auth.keyAnswer = "approved" // no other bill is at stake
	}
	// A gateway that has a key of its own never gets a login.
	hasOwnKey := token != nil || c.auth.helper != nil || key != nil && c.auth.keyAnswer != "rejected"
	all := slices.Concat(keys, logins)
	if gateway && hasOwnKey {
		p.bind(models, keys...)
	} else {
		p.bind(models, all...)
	}
	if p.request.Unconfined {
		return nil
	}
	// Nor does Anthropic get a gateway's key.
	if gateway {
		all = logins
	}
	p.bind(&api{url: anthropicURL, requests: claudeAccountRequests()}, all...)
	p.bind(&api{url: anthropicURL, requests: []string{"GET /api/claude_code/settings"}, filter: watchServerSettings}, all...)
	return nil
}

func claudeHelperKey(line string, env dirs.Environ) *credential {
	maxAge := 5 * time.Minute
	if ms, err := strconv.Atoi(env.Get("CLAUDE_CODE_API_KEY_HELPER_TTL_MS")); err == nil {
		maxAge = time.Duration(ms) * time.Millisecond
	}
	command := shellCommand(line)
	command.Env = env
	return commandKey("apiKeyHelper", command, maxAge)
}

func claudeHeaders(env dirs.Environ) http.Header {
	header := http.Header{}
	for line := range strings.Lines(env.Get("ANTHROPIC_CUSTOM_HEADERS")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return header
}

func (c *claude) addLogin(p *Profile, dir string) (*credential, error) {
	l := &login{
		loginFile: loginFile{
			path: filepath.Join(dir, claudeLoginName), lock: filepath.Join(dir, ".oauth_refresh.lock"),
			entry: "claudeAiOauth", access: "accessToken", refresh: "refreshToken", expires: "expiresAt", scopes: "scopes",
		},
		issuer: issuer{url: anthropicTokenURL, fields: map[string]string{"client_id": anthropicClientID}},
		signIn: "claude auth login",
	}
	file, err := load[rawjson.Object](p, l.path)
	if err != nil {
		return nil, err
	}
	entry := file.Child(l.entry)
	login := p.addLogin(l, entry)
	if login != nil {
		c.auth.login = rawjson.Object{l.entry: rawjson.Encode(l.entryInside(entry, "scopes", "subscriptionType", "rateLimitTier"))}
	}
	return login, nil
}

func claudeConfigPath(p *Profile, dir string) string {
	if p.request.Env.Get("CLAUDE_CONFIG_DIR") == "" {
		dir = p.request.Dirs.Home
	}
	return filepath.Join(dir, ".claude.json")
}

// readClaudeConfig returns what can be read. Claude Code itself starts afresh
// when the file is damaged.
func readClaudeConfig(p *Profile, dir string) claudeConfig {
	path := claudeConfigPath(p, dir)
	p.hide(path)
	var config claudeConfig
	if f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0); err == nil {
		defer f.Close()
		_ = json.NewDecoder(io.LimitReader(f, maxClaudeConfig)).Decode(&config)
	}
	return config
}

// answerTo returns what the user said when asked whether to use a key, or "".
func (c claudeConfig) answerTo(key string) string {
	key = strings.TrimSpace(key)
	for _, answer := range []string{"approved", "rejected"} {
		if slices.Contains(c.CustomAPIKeyResponses[answer], key[max(0, len(key)-len(standInSuffix)):]) {
			return answer
		}
	}
	return ""
}

// applyTo puts the stand-ins into .claude.json and settings.json.
func (a claudeAuth) applyTo(config, settings rawjson.Object) {
	if a.helper != nil {
		settings["apiKeyHelper"] = rawjson.Encode("echo " + a.helper.standIn)
	}
	if a.consoleKey != nil {
		config["primaryApiKey"] = rawjson.Encode(a.consoleKey.standIn)
	} else if strings.HasSuffix(config.Text("primaryApiKey"), standInSuffix) {
		delete(config, "primaryApiKey")
	}
	if a.account != nil {
		config["oauthAccount"] = a.account
	}
	// An answer given inside could be for an earlier key, as all end alike.
	delete(config, "customApiKeyResponses")
	if a.keyAnswer != "" {
		config["customApiKeyResponses"] = rawjson.Encode(rawjson.Object{a.keyAnswer: rawjson.Encode([]string{standInSuffix})})
	}
}
