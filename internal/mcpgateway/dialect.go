package mcpgateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// A dialect is the way in which one agent reads an entry.
type dialect string

const (
	claude dialect = "claude" // also that of .mcp.json
	codex  dialect = "codex"
	pi     dialect = "pi"
)

// A reader takes the keys of one entry, and keeps the first mistake.
type reader struct {
	node  *jsonfile.Node
	taken []string
	err   error
}

func (r *reader) fail(format string, args ...any) {
	r.err = cmp.Or(r.err, fmt.Errorf(format, args...))
}

// take returns a key's value, or an empty one if it is missing or mistyped.
func (r *reader) take(key string, kind jsonfile.Kind) *jsonfile.Node {
	r.taken = append(r.taken, key)
	n := r.node.Get(key)
	if n == nil || n.Kind == jsonfile.Null {
		return &jsonfile.Node{}
	}
	if n.Kind != kind {
		r.fail("%q must be %s, and is %s", key, kind, n.Kind)
		return &jsonfile.Node{}
	}
	r.unique(n)
	return n
}

func (r *reader) unique(n *jsonfile.Node) {
	seen := make(map[string]bool)
	for _, item := range n.Items {
		if item.Key != nil && seen[item.Key.Text] {
			r.fail("%.40q is given twice; keep one", item.Key.Text)
		} else if item.Key != nil {
			seen[item.Key.Text] = true
		}
	}
}

func (r *reader) text(key string) string { return r.take(key, jsonfile.String).Text }

func (r *reader) scalar(key string, n *jsonfile.Node) string {
	if n.Kind == jsonfile.Object || n.Kind == jsonfile.Array || n.Kind == jsonfile.Null {
		r.fail("%q must hold strings, and holds %s", key, n.Kind)
	}
	return n.Text
}

func (r *reader) list(key string) []string {
	n := r.take(key, jsonfile.Array)
	if n.Kind == "" {
		return nil
	}
	list := []string{}
	for _, item := range n.Items {
		list = append(list, r.scalar(key, item))
	}
	return list
}

func (r *reader) pairs(key string) map[string]string {
	pairs := make(map[string]string)
	for _, item := range r.take(key, jsonfile.Object).Items {
		pairs[item.Key.Text] = r.scalar(key, item)
	}
	return pairs
}

// read judges one entry alone, so that a mistake in it costs no other.
func (d dialect) read(n *jsonfile.Node, source string, env dirs.Environ) *entry {
	e := &entry{source: source}
	r := &reader{node: n}
	if e.Name = safeName(n.Key.Text); n.Kind != jsonfile.Object {
		e.fault = fmt.Errorf("an entry must be an object, and this is %s", n.Kind)
		return e
	}
	r.unique(n)
	if command := n.Get("command"); command != nil && command.Kind == jsonfile.Array {
		r.fail(`"command" is a list, as only a seat's environment has it; put the program in "command" and the rest in "args"`)
	}
	if n.Get("transport") != nil {
		r.fail(`"transport" is not read here; write "type": "http" with a "url" beside it, or "type": "stdio" with a "command"`)
	}
	if command := r.text("command"); command != "" {
		e.Command = []string{command}
	}
	e.Args, e.Env, e.Cwd, e.URL = r.list("args"), r.pairs("env"), r.text("cwd"), r.text("url")
	e.Transport = d.transport(r, e)
	switch d {
	case codex:
		readCodex(r, e, env)
	case pi:
		readPi(r, e, env)
	default:
		e.Headers, e.helper = r.pairs("headers"), r.text("headersHelper")
		e.fill(env.Lookup)
	}
	if len(e.Command) > 0 && strings.ContainsAny(e.Command[0], " \t") && (!filepath.IsAbs(e.Command[0]) || !survey.Exists(e.Command[0])) {
		r.fail(`"command" holds a whole command line, and no shell reads it; put the program in "command" and the rest in "args"`)
	}
	if e.Remote() && len(e.Env)+len(e.Args) > 0 {
		e.Env, e.Args, e.remarks = nil, nil, append(e.remarks, `"env" and "args" have no effect on a server that has a url`)
	}
	e.fault = cmp.Or(r.err, e.fault)
	if r.take("enabled", jsonfile.Bool).Text == "false" || r.take("disabled", jsonfile.Bool).Text == "true" {
		e.turnOff("it is turned off")
	}
	e.fault = cmp.Or(e.fault, r.err)
	for _, item := range n.Items {
		if !slices.Contains(r.taken, item.Key.Text) && item.Key.Text != "description" {
			e.remarks = append(e.remarks, fmt.Sprintf("%.40q has no effect under usher", item.Key.Text))
		}
	}
	e.check()
	return e
}

func (e *entry) turnOff(reason string) { e.fault, e.off = errors.New(reason), true }

func (d dialect) transport(r *reader, e *entry) environment.Transport {
	kind := r.text("type")
	if kind == "streamable-http" || kind == "" && e.URL != "" && d != claude {
		kind = string(environment.HTTP)
	}
	switch transport := environment.Transport(cmp.Or(kind, string(environment.Stdio))); {
	case e.Command != nil && e.URL != "":
		r.fail(`it is ambiguous, with both a "command" and a "url"; keep one`)
	case transport == environment.Stdio && e.URL != "":
		r.fail(`a "url" needs "type": "http" or "type": "sse" beside it`)
	case transport != environment.Stdio && transport != environment.HTTP && transport != environment.SSE:
		r.fail(`%.40q is not a type that usher serves; write "stdio", "http" or "sse"`, kind)
	case e.URL == "" && r.node.Get("serverUrl") != nil:
		r.fail(`"serverUrl" is not read; name it "url"`)
	case transport == environment.Stdio && e.Command == nil:
		r.fail(`it needs a "command"`)
	case transport != environment.Stdio && e.URL == "":
		r.fail(`it needs a "url"`)
	default:
		return transport
	}
	return ""
}

// readCodex expands nothing: Codex names its variables in keys of their own.
func readCodex(r *reader, e *entry, env dirs.Environ) {
	e.Headers = r.pairs("http_headers")
	for _, name := range r.list("env_vars") {
		if value, set := env.Lookup(name); set && e.Env[name] == "" {
			e.Env[name] = value
		}
	}
	for header, name := range r.pairs("env_http_headers") {
		if value := env.Get(name); value != "" {
			e.Headers[header] = value
		} else {
			e.remarks = append(e.remarks, fmt.Sprintf("%.40q is not sent, as %.40q is not set", header, name))
		}
	}
	if name := r.text("bearer_token_env_var"); name != "" {
		if e.Headers["Authorization"] = "Bearer " + env.Get(name); env.Get(name) == "" {
			r.fail("%.80s %w", name, errUnset)
		}
	}
	e.tools = toolFilter{only: r.list("enabled_tools"), except: r.list("disabled_tools")}
}

// readPi expands only env and headers, in which $NAME works too.
func readPi(r *reader, e *entry, env dirs.Environ) {
	values := entry{Server: environment.Server{Env: e.Env, Headers: r.pairs("headers")}}
	for _, pairs := range []map[string]string{values.Env, values.Headers} {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			if strings.HasPrefix(pairs[key], "!") {
				r.fail("the value of %.40q is a command, which usher does not run outside a sandbox; export its result and write ${NAME}", key)
			}
			pairs[key] = braceVariables(pairs[key])
		}
	}
	values.fill(env.Lookup)
	e.Env, e.Headers, e.secrets, e.fault = values.Env, values.Headers, values.secrets, values.fault
	home := dirs.Dirs{Home: env.Get("HOME")}
	for _, list := range [][]string{e.Command, e.Args} {
		for i := range list {
			list[i] = home.Expand(list[i])
		}
	}
	if r.text("exposure") == "hidden" {
		e.tools.only = []string{}
	}
	for pattern, exposure := range r.pairs("toolExposure") {
		if exposure == "hidden" {
			e.tools.except = append(e.tools.except, pattern)
		} else if e.tools.only != nil {
			e.tools.only = append(e.tools.only, pattern)
		}
	}
}

// braceVariables writes each $NAME as ${NAME}.
func braceVariables(text string) string {
	parts := strings.Split(text, "$")
	for i, part := range parts[1:] {
		rest := strings.TrimLeftFunc(part, func(r rune) bool { return r == '_' || !notAlphanumeric(r) })
		if name := strings.TrimSuffix(part, rest); name != "" {
			parts[i+1] = "{" + name + "}" + rest
		}
	}
	return strings.Join(parts, "$")
}

// safeName spells a name as the agents do in the names of its tools.
func safeName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r > 'z' || r != '-' && notAlphanumeric(r) {
			return '_'
		}
		return r
	}, name)
	return cmp.Or(strings.TrimLeft(name[:min(len(name), 128)], "_-"), "unnamed")
}
