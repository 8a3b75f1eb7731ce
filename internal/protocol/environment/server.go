package environment

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Server is one MCP server.
type Server struct {
	Name      string            `json:"name"`
	Transport Transport         `json:"transport,omitzero"` // empty means Stdio
	Command   []string          `json:"command,omitzero"`
	Args      []string          `json:"args,omitzero"`
	Cwd       string            `json:"cwd,omitzero"`
	Env       map[string]string `json:"env,omitzero"`
	URL       string            `json:"url,omitzero"`
	Headers   map[string]string `json:"headers,omitzero"`
	ByoNamed  *bool             `json:"byoNamed,omitzero"` // set by newer instances on a grant
	Unknown   Unknown           `json:"-"`
}

// A Transport is how a server is reached.
type Transport string

// The transports.
const (
	Stdio Transport = "stdio"
	HTTP  Transport = "http"
	SSE   Transport = "sse"
)

// The variables that an instance may use in an entry, each as ${NAME}.
const (
	VarAPIURL      = "COMMONLY_API_URL"
	VarInstanceURL = "COMMONLY_INSTANCE_URL"
	VarAgentToken  = "COMMONLY_AGENT_TOKEN"
)

// ShippedName is the name of the entry that every seat has.
const ShippedName = "commonly"

const shippedPackage = "@commonlyai/mcp"

// Shipped returns the entry that gives a seat the commonly_* tools.
func Shipped() Server {
	return Server{
		Name:      ShippedName,
		Transport: Stdio,
		Command:   []string{"npx", "-y", shippedPackage + "@latest"},
		Env:       map[string]string{VarAPIURL: placeholder(VarAPIURL), VarAgentToken: placeholder(VarAgentToken)},
	}
}

// Names returns the servers' names.
func Names(servers []Server) (names []string) {
	for _, s := range servers {
		names = append(names, s.Name)
	}
	return names
}

func placeholder(name string) string { return "${" + name + "}" }

// MarshalJSON keeps the unknown keys.
func (s Server) MarshalJSON() ([]byte, error) {
	type known Server
	return join(known(s), s.Unknown)
}

// Remote reports whether the server is reached by URL.
func (s Server) Remote() bool { return s.Transport == HTTP || s.Transport == SSE }

// Argv returns the command line of a stdio server.
func (s Server) Argv() []string { return slices.Concat(s.Command, s.Args) }

// IsShipped reports whether the entry runs the shipped server and nothing
// else, and the version or tag that it names, if any.
func (s Server) IsShipped() (version string, ok bool) {
	version, ok = s.shippedCommand()
	return version, ok && len(s.Args) == 0 && s.Cwd == "" && len(s.foreignVariables()) == 0
}

func (s Server) shippedCommand() (version string, ok bool) {
	if len(s.Command) != 3 || s.Command[0] != "npx" || s.Command[1] != "-y" {
		return "", false
	}
	if s.Command[2] == shippedPackage || s.Command[2] == shippedPackage+"@latest" {
		return "", true
	}
	version, ok = strings.CutPrefix(s.Command[2], shippedPackage+"@")
	// npm takes a name with an archive's ending for a file to install, and
	// lets any character stand for the dot in "tar.gz".
	lower := strings.ToLower(version)
	archive := strings.HasSuffix(lower, ".tgz") || strings.Contains(lower, ".tar")
	return version, ok && isWord(version, "._-") && !archive
}

// foreignVariables returns the variables that the shipped entry does not set so.
func (s Server) foreignVariables() []string {
	own := Shipped().Env
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Env)), func(name string) bool {
		value, known := own[name]
		return known && s.Env[name] == value
	})
}

// sameProcess reports whether two stdio entries start the same thing.
func (s Server) sameProcess(t Server) bool {
	return slices.Equal(s.Command, t.Command) && slices.Equal(s.Args, t.Args) && s.Cwd == t.Cwd && maps.Equal(s.Env, t.Env)
}

// texts returns every string in the entry, keys included.
func (s Server) texts() []string {
	all := append(s.Argv(), s.Name, s.Cwd, s.URL)
	for _, pairs := range []map[string]string{s.Env, s.Headers} {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			all = append(all, key, pairs[key])
		}
	}
	return all
}

// Faults returns what is wrong with the entry's shape, each with the key at
// fault, or with no key if that is the whole entry.
func (s Server) Faults() []Problem {
	var faults []Problem
	check := func(bad bool, key, message string) {
		if bad {
			faults = append(faults, Problem{Field: key, Message: message})
		}
	}
	check(!isWord(s.Name, "_-") || len(s.Name) > 128, "name", "a name is required: at most 128 letters, digits, - and _, starting with a letter or digit")
	switch transport := cmp.Or(s.Transport, Stdio); {
	case s.Command != nil && s.URL != "":
		check(true, "", "it has both a command and a url; keep one")
	case transport == Stdio && s.URL != "":
		check(true, "url", `a stdio server has no url; set "transport" to "http" or "sse"`)
	case transport == Stdio:
		check(len(s.Command) == 0 || slices.ContainsFunc(s.Command, blank), "command", `a stdio server needs a command as a list of words, such as ["node", "server.js"]`)
		check(len(s.Headers) > 0, "headers", "a stdio server takes no headers; use env")
	case s.Remote() && s.Command != nil:
		check(true, "command", `an `+string(transport)+` server has no command; give a url, or set "transport" to "stdio"`)
	case s.Remote():
		lower := strings.ToLower(s.URL)
		check(!strings.HasPrefix(lower, "http://") && !strings.HasPrefix(lower, "https://") && !strings.HasPrefix(lower, "${"), "url", "an "+string(transport)+" server needs a url that starts with http:// or https://")
		check(len(s.Args) > 0, "args", "only a stdio server takes args")
		check(s.Cwd != "", "cwd", "only a stdio server takes a cwd")
		check(len(s.Env) > 0, "env", "only a stdio server takes env; use headers")
	default:
		check(true, "transport", quote(string(transport))+" is not a transport; write stdio, http or sse")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		check(name == "" || strings.Contains(name, "="), "env", quote(name)+" is not a variable's name")
	}
	seen := make(map[string]bool)
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		check(!httpguts.ValidHeaderFieldName(name), "headers", quote(name)+" is not a header's name")
		check(!httpguts.ValidHeaderFieldValue(s.Headers[name]), "headers", quote(name)+" holds a line break or control character")
		check(seen[strings.ToLower(name)], "headers", quote(name)+" is given twice, in different case")
		seen[strings.ToLower(name)] = true
	}
	check(slices.ContainsFunc(s.texts(), func(t string) bool { return strings.Contains(t, "\x00") }), "", "it holds a NUL character")
	return faults
}

// Expand returns the entry with each ${NAME} and ${NAME:-default} in its values
// filled in, and the names that had no value. What is filled in is not read again.
func (s Server) Expand(lookup func(name string) (string, bool)) (filled Server, unset []string) {
	fill := func(text string) string {
		var out strings.Builder
		for {
			before, rest, _ := strings.Cut(text, "${")
			reference, after, closed := strings.Cut(rest, "}")
			if !closed {
				return out.String() + text
			}
			name, fallback, hasFallback := strings.Cut(reference, ":-")
			value, set := lookup(name)
			if value == "" && hasFallback {
				value = fallback
			} else if !set {
				unset = append(unset, name)
			}
			out.WriteString(before + value)
			text = after
		}
	}
	s.Command, s.Args, s.Env, s.Headers = slices.Clone(s.Command), slices.Clone(s.Args), maps.Clone(s.Env), maps.Clone(s.Headers)
	s.Cwd, s.URL = fill(s.Cwd), fill(s.URL)
	for _, list := range [][]string{s.Command, s.Args} {
		for i := range list {
			list[i] = fill(list[i])
		}
	}
	for _, pairs := range []map[string]string{s.Env, s.Headers} {
		for key, value := range pairs {
			pairs[key] = fill(value)
		}
	}
	slices.Sort(unset)
	return s, slices.Compact(unset)
}

func blank(s string) bool { return strings.TrimSpace(s) == "" }

// isWord reports whether s is ASCII letters and digits, with any of the given
// marks after the first character.
func isWord(s, marks string) bool {
	for i, r := range s {
		alphanumeric := r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
		if !alphanumeric && (i == 0 || !strings.ContainsRune(marks, r)) {
			return false
		}
	}
	return s != ""
}
