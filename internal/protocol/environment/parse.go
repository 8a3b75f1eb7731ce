package environment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/sys/jsonfile"
)

// MaxSize is the most bytes in a declaration. Read one more than this from a
// file, and Parse will name the limit.
const MaxSize = jsonfile.MaxSize

// MaxServers is the most MCP servers that one agent can have.
const MaxServers = 64

// Parse reads a new declaration, in JSON or YAML: a file that a person wrote,
// or a request to change an agent. Its error is Problems.
func Parse(data []byte) (*Environment, error) { return parse(data, false) }

// ParseStored reads a declaration from a record or an instance's row. Other
// trust words and unknown inner keys are kept, with Warnings. No data, or null,
// gives nil. Its error is Problems.
func ParseStored(data []byte) (*Environment, error) {
	if len(data) == 0 || string(data) == "null" {
		return nil, nil
	}
	return parse(data, true)
}

func parse(data []byte, stored bool) (*Environment, error) {
	root, isYAML, err := readTree(data)
	if failure, ok := errors.AsType[*jsonfile.Error](err); ok {
		return nil, Problems{{Pos: failure.Pos, Message: failure.Message}}
	}
	f := field{report: &report{stored: stored, yaml: isYAML}, at: root.Pos, value: root}
	e := readEnvironment(f)
	if len(f.errors) > 0 {
		slices.SortStableFunc(f.errors, func(a, b Problem) int {
			return cmp.Or(a.Pos.Line-b.Pos.Line, a.Pos.Column-b.Pos.Column)
		})
		return nil, f.errors
	}
	if _, err := e.Confinement(); err != nil && !stored {
		f.get("sandbox").warn("no seat can start with this: %v", err)
	}
	e.Warnings = f.warnings
	return e, nil
}

func readEnvironment(f field) *Environment {
	f.object("version", "model", "effort", "workspace", "sandbox", "skills", "mcp", "provider", "repository", "secrets")
	workspace, skills := f.get("workspace"), f.get("skills")
	e := &Environment{
		Version: readVersion(f.get("version")),
		Model:   f.get("model").word(checkModel),
		Effort:  f.get("effort").word(checkEffort),
		Workspace: Workspace{
			Unknown: workspace.object("path", "seed"),
			Path:    workspace.get("path").word(checkPath),
			Seed:    workspace.get("seed").words(checkPath),
		},
		Sandbox: readSandbox(f.get("sandbox")),
		Skills: Skills{
			Unknown:  skills.object("claude", "commonly"),
			Claude:   skills.get("claude").words(checkPath),
			Commonly: skills.get("commonly").words(nil),
		},
		MCP:        readServers(f.get("mcp")),
		Provider:   readProvider(f.get("provider")),
		Repository: readRepository(f.get("repository")),
		Secrets:    f.get("secrets").words(checkSecret),
	}
	if e.Repository != nil && (e.Workspace.Path != "" || len(e.Workspace.Seed) > 0) {
		workspace.fail("a seat with a repository works in its own clone; leave out one of the two")
	}
	if len(e.Skills.Commonly) > 0 {
		const why = "usher cannot fetch skills from an instance"
		skills.get("commonly").unsupported(why+"; list their folders under skills.claude", why+", so this has no effect")
	}
	if e.Provider != nil && e.Model == "" {
		f.get("model").fail("a provider needs the name of one of its models here")
	}
	return e
}

func readVersion(f field) int {
	if !f.is(jsonfile.Number) {
		return 0
	}
	if n, _ := strconv.ParseFloat(f.value.Text, 64); n > 1 {
		f.fail("version %g is newer than this usher reads (1); upgrade usher", n)
	} else if n != 1 {
		f.fail("the only version is 1")
	}
	return 1
}

func readSandbox(f field) Sandbox {
	network, files, trust := f.get("network"), f.get("filesystem"), f.get("trust")
	s := Sandbox{
		Unknown: f.object("mode", "trust", "network", "filesystem"),
		Mode:    Mode(f.get("mode").word(checkMode)),
		Trust:   Trust(trust.word(nil)),
		Network: Network{
			Unknown:         network.object("policy", "allow-hosts", "allow-registries"),
			Policy:          network.get("policy").word(oneOf(Restricted, Unrestricted)),
			AllowHosts:      network.get("allow-hosts").words(checkHost),
			AllowRegistries: network.get("allow-registries").words(oneOf("go", "npm", "pip", "cargo")),
		},
		Filesystem: Filesystem{
			Unknown:      files.object("read-outside", "write-outside"),
			ReadOutside:  files.get("read-outside").words(checkPath),
			WriteOutside: files.get("write-outside").words(checkPath),
		},
	}
	if s.Trust != TrustPublic && !blank(string(s.Trust)) {
		trust.unsupported(badTrust(string(s.Trust)).Error(), fmt.Sprintf("%s is read as %q", quote(string(s.Trust)), TrustPublic))
	}
	return s
}

func readServers(f field) []Server {
	if f.value != nil && len(f.value.Items) > MaxServers {
		f.fail("it has %d servers and the limit is %d", len(f.value.Items), MaxServers)
		return nil
	}
	seen := make(map[string]bool)
	return list(f, func(entry field) Server {
		s := readServer(entry)
		// Some agents write - as _ in the names of tools.
		name := strings.ReplaceAll(s.Name, "-", "_")
		if seen[name] && name != "" {
			entry.get("name").fail("another server is also named %s", quote(s.Name))
		}
		seen[name] = true
		return s
	})
}

func readServer(f field) Server {
	before := len(f.errors)
	s := Server{
		Unknown:   f.object("name", "transport", "command", "args", "cwd", "env", "url", "headers", "byoNamed"),
		Name:      f.get("name").word(nil),
		Transport: Transport(f.get("transport").word(nil)),
		Command:   f.get("command").texts(),
		Args:      f.get("args").texts(),
		Cwd:       f.get("cwd").word(nil),
		Env:       f.get("env").pairs(),
		URL:       f.get("url").word(nil),
		Headers:   f.get("headers").pairs(),
	}
	if named := f.get("byoNamed"); named.is(jsonfile.Bool) {
		s.ByoNamed = new(strings.EqualFold(named.value.Text, "true"))
	}
	if s.Unknown == nil {
		return s // not an object, which has been said
	}
	for _, fault := range s.Faults() {
		at := f
		if fault.Field != "" {
			at = f.get(fault.Field)
		}
		if fault.Field == "" || !slices.ContainsFunc(f.errors[before:], func(p Problem) bool { return strings.HasPrefix(p.Field, at.path) }) {
			at.fail("%s", fault.Message)
		}
	}
	return s
}

func readProvider(f field) *Provider {
	if f.object("id", "baseURL", "keyFile", "api", "models") == nil {
		return nil
	}
	required := func(key string, check func(string) error) string {
		if f.value.Get(key) == nil {
			f.get(key).fail("a provider needs this key")
		}
		return f.get(key).word(check)
	}
	p := &Provider{
		ID:      required("id", checkProviderID),
		BaseURL: required("baseURL", checkBaseURL),
		KeyFile: required("keyFile", checkKeyFile),
		API:     f.get("api").word(oneOf("openai-chat", "anthropic-messages", "google")),
	}
	if models := f.get("models"); models.value != nil {
		rejectCredentials(models)
		p.Models = appendJSON(nil, models.value)
	}
	return p
}

// rejectCredentials keeps keys out of the part of a provider that is free-form.
func rejectCredentials(f field) {
	switch f.value.Kind {
	case jsonfile.Array:
		for _, item := range f.items() {
			rejectCredentials(item)
		}
	case jsonfile.Object:
		members, _ := f.members()
		for _, m := range members {
			member := f.child(m.Key.Text, m.Key.Pos, m)
			for _, ending := range []string{"key", "token", "secret", "password", "authorization", "headers"} {
				if strings.HasSuffix(strings.ToLower(m.Key.Text), ending) {
					member.fail("this looks like a credential; keep the key in provider.keyFile")
				}
			}
			rejectCredentials(member)
		}
	}
}
