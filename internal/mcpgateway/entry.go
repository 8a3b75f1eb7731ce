package mcpgateway

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/protocol/environment"
)

// An entry is one server, from an environment or from an agent's own files,
// as the gateway will run it.
type entry struct {
	environment.Server // with its variables filled in

	source  string
	file    string // the file that source points into
	secrets []string
	helper  string // a shell command that prints more headers
	tools   toolFilter
	builtin bool
	remarks []string // what the user should know; it runs all the same
	fault   error    // why it does not run
	off     bool     // the fault is the user's own choice
}

var errUnset = errors.New("is not set; export it before you start usher")

// fill expands the entry's variables, and notes which of its values are secret.
func (e *entry) fill(lookup func(string) (string, bool)) {
	var unset []string
	e.Server, unset = e.Expand(func(name string) (string, bool) {
		value, set := lookup(name)
		e.secrets = append(e.secrets, secretsIn(name, value)...)
		return value, set
	})
	if len(unset) > 0 {
		e.fault = fmt.Errorf("%s %w", strings.Join(unset, ", "), errUnset)
	}
}

// check is the last step for an entry from any source.
func (e *entry) check() {
	e.secrets = slices.DeleteFunc(append(e.secrets, secretsOf(e.Server)...), func(s string) bool { return s == "" })
	if e.fault != nil {
		return
	}
	if faults := e.Faults(); len(faults) > 0 {
		e.fault = errors.New(faults[0].String())
	} else if u, err := url.Parse(e.URL); e.Remote() && (err != nil || u.Hostname() == "") {
		e.fault = errors.New("its url is not valid")
	}
}

// declared returns the entry for a server in a seat's environment.
func declared(s environment.Server, seat *Seat, lookup func(string) (string, bool)) *entry {
	e := &entry{Server: s, source: "environment: mcp"}
	version, shipped := s.IsShipped()
	if e.builtin = shipped && version == "" && seat != nil; e.builtin {
		return e
	}
	e.fill(func(name string) (string, bool) {
		switch {
		case seat != nil && name == environment.VarAgentToken:
			return seat.Token, true
		case seat != nil && (name == environment.VarAPIURL || name == environment.VarInstanceURL):
			return seat.Client.URL(), true
		}
		return lookup(name) // the guard admits no other from a server
	})
	if seat != nil && seat.Token != "" && strings.Contains(strings.Join(e.Argv(), " ")+e.Cwd, seat.Token) {
		e.fault = errors.New("the seat's token would be on its command line, where any process can read it; pass it in env")
	}
	e.check()
	return e
}

// helperEntry returns the headersHelper as a command that handles a secret.
func (e *entry) helperEntry() *entry {
	return &entry{
		Server: environment.Server{
			Name: e.Name, Command: []string{"sh", "-c", e.helper},
			Env: map[string]string{"CLAUDE_CODE_MCP_SERVER_NAME": e.Name, "CLAUDE_CODE_MCP_SERVER_URL": e.URL},
		},
		source: e.source, secrets: e.secrets, helper: e.helper,
	}
}

// holdsSecret reports whether a process has something to keep from the agent.
func (e *entry) holdsSecret() bool { return len(e.secrets) > 0 || e.helper != "" }

// registry names the package registry that the entry's program downloads from.
func (e *entry) registry() string {
	switch filepath.Base(e.Command[0]) {
	case "npx", "npm", "pnpm", "pnpx", "bunx", "yarn":
		return "npm"
	case "uvx", "uv", "pipx":
		return "pip"
	case "go":
		return "go"
	default:
		return ""
	}
}

// summary is one line that says what the entry is, with no secret in it.
func (e *entry) summary() string {
	text := "runs " + strings.Join(e.Argv(), " ")
	switch {
	case e.builtin:
		text = "served by usher's built-in tools, with no Node and no download"
	case e.Remote():
		text = string(e.Transport) + " " + e.URL
	}
	if e.helper != "" {
		text += ", with headers from the command " + e.helper
	}
	return strings.Join(strings.Fields(e.diagnostic(text)), " ")
}

// advice returns what is likely to go wrong with a stdio entry.
func (e *entry) advice() []string {
	if e.Remote() || e.fault != nil || e.builtin {
		return nil
	}
	var advice []string
	argv := e.Argv()
	if slices.Contains([]string{"npx", "pnpx", "bunx", "uvx"}, filepath.Base(argv[0])) && !slices.ContainsFunc(argv[1:], pinsVersion) {
		advice = append(advice, "it is unpinned: each start may download new code; name a version")
	}
	values := argv
	for _, value := range e.Env {
		values = append(values, value)
	}
	if slices.ContainsFunc(values, isWindowsPath) {
		advice = append(advice, "it holds a Windows path, which does not exist here")
	}
	if slices.ContainsFunc(argv, func(arg string) bool { return strings.HasSuffix(arg, ".env") }) {
		advice = append(advice, "it needs a .env file, which it cannot read if a rule hides that")
	}
	return advice
}

func pinsVersion(arg string) bool {
	_, version, _ := strings.Cut(strings.Replace(strings.TrimPrefix(arg, "@"), "==", "@", 1), "@")
	return version != "" && version[0] >= '0' && version[0] <= '9'
}

func isWindowsPath(s string) bool {
	return len(s) > 3 && s[1] == ':' && (s[2] == '\\' || s[2] == '/')
}
