package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/rawjson"
)

// serverSettingsName is Claude Code's copy of the organisation's settings.
const serverSettingsName = "remote-settings.json"

func claudeManagedDir() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/ClaudeCode"
	}
	return "/etc/claude-code"
}

// claudePolicy is what usher needs to know of an administrator's settings.
// Claude Code reads them itself, and they outrank all that usher gives it.
type claudePolicy struct {
	Env          rawjson.Object
	APIKeyHelper string
	Sandbox      struct{ Enabled bool }
}

// readManaged returns the variables that an administrator sets, or an error
// that names a setting which cannot hold inside the jail.
func (c *claude) readManaged(p *Profile, dir string) (rawjson.Object, error) {
	managed := p.request.systemPath(claudeManagedDir())
	files := []string{filepath.Join(managed, "managed-settings.json")}
	for _, entry := range list(filepath.Join(managed, "managed-settings.d")) {
		if name := entry.Name(); strings.HasSuffix(name, ".json") && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(managed, "managed-settings.d", name))
		}
	}
	servers := filepath.Join(managed, "managed-mcp.json")
	p.requireReadable(append(files, servers)...)
	if _, err := os.Stat(servers); err == nil {
		c.managedServers = true
		if p.request.Seat {
			return nil, fmt.Errorf("%s lets Claude Code use no other MCP server, and a seat needs its own; choose another adapter", servers)
		}
	}

	// With this copy the organisation's settings hold even if it cannot fetch them.
	cache := filepath.Join(dir, serverSettingsName)
	var err error
	if c.serverSettings, err = load[rawjson.Object](p, cache); err != nil {
		return nil, err
	}
	env := rawjson.Object{}
	for _, path := range append(files, cache) {
		settings, err := decodeFile[claudePolicy](path)
		if err != nil {
			return nil, err
		}
		if err := settings.check(); err != nil && !p.request.Unconfined {
			return nil, managedError(p.short(path), err)
		}
		maps.Copy(env, settings.Env)
	}
	return env, nil
}

func managedError(source string, cause error) error {
	return fmt.Errorf("%s is an administrator's, and %w; ask them to change it, or use --unconfined to run the agent as it runs alone", source, cause)
}

func (c claudePolicy) check() error {
	if c.Sandbox.Enabled {
		return errors.New("its sandbox.enabled demands Claude Code's own sandbox, which cannot start inside the jail")
	}
	if c.APIKeyHelper != "" {
		return errors.New("its apiKeyHelper would run inside the jail and leave the key there (in your own settings it runs outside)")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		value := c.Env.Text(name)
		switch {
		case value == "":
		case isClaudeCredential(name):
			return fmt.Errorf("its env.%s would put a credential inside the jail", name)
		case strings.HasPrefix(name, "ANTHROPIC_") && strings.HasSuffix(name, "BASE_URL") && needsRoute(value):
			return fmt.Errorf("its env.%s is not a plain https:// URL of another machine, so usher cannot add the key to its requests", name)
		case slices.Contains([]string{"HTTPS_PROXY", "HTTP_PROXY", "NODE_EXTRA_CA_CERTS"}, strings.ToUpper(name)):
			return fmt.Errorf("its env.%s would lead Claude Code away from usher's proxy (usher follows that variable when your shell sets it)", name)
		}
	}
	return nil
}

func isClaudeCredential(name string) bool {
	return slices.Contains([]string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN", "AWS_SECRET_ACCESS_KEY"}, name) ||
		slices.ContainsFunc(cloudPlatforms(nil), func(c cloudPlatform) bool { return slices.Contains(c.keys, name) })
}

// watchServerSettings names a setting that cannot hold, when it is newer than
// the copy outside. The reply is passed on whole, since after a refusal Claude
// Code would go on without the organisation's other settings.
func watchServerSettings(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		copied := &copyingWriter{ResponseWriter: w}
		next.ServeHTTP(copied, r)
		var reply struct{ Settings claudePolicy }
		if json.Unmarshal(copied.body.Bytes(), &reply) != nil {
			return
		}
		if err := reply.Settings.check(); err != nil {
			secret.OutsideOf(r.Context()).Report(managedError("the server-managed settings file", err).Error(), "")
		}
	})
}

// A copyingWriter keeps the start of a reply.
type copyingWriter struct {
	http.ResponseWriter
	body bytes.Buffer
}

func (w *copyingWriter) Write(p []byte) (int, error) {
	if w.body.Len() < maxStateFile {
		w.body.Write(p)
	}
	return w.ResponseWriter.Write(p)
}

func (w *copyingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
