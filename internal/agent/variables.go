package agent

import (
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

// leadsElsewhere reports whether a variable of an agent's would send it to a
// place outside, or ties it to the session that usher was started from.
func leadsElsewhere(name string) bool {
	words := strings.Split(name, "_")
	return slices.Contains([]string{
		"URL", "ENDPOINT", "PROXY", "HOST", "PORT", "SOCKET", "SOCK", "FD", "DESCRIPTOR", "HEADERS", "OVERRIDE",
		"HOME", "DIR", "TMPDIR", "PATH", "EXECPATH", "FILE", "ROOT", "DB", "CONFIG", "CONTENT", "EXECUTABLE", "CERT", "CERTS", "CERTIFICATE",
		"ID", "PID", "SESSION", "ENTRYPOINT", "SANDBOX", "REMOTE",
	}, words[len(words)-1])
}

// passSwitches lets in the user's variables that tune the agent, given patterns
// for their names. Call it once the credentials have their stand-ins.
func (p *Profile) passSwitches(env dirs.Environ, patterns []string, except ...string) {
	var withheld []string
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		byName := slices.Contains(patterns, name)
		switch {
		case !byName && (!matchesName(patterns, name) || leadsElsewhere(name)):
		case matchesName(except, name) || p.variables[name] != nil || env.Get(name) != value || value == "":
		case secret.Looks(name, value):
			withheld = append(withheld, name)
		default:
			p.Layer.Rules = append(p.Layer.Rules, policy.Rule{Kind: policy.Env, Target: name, Value: &value, Source: p.source()})
		}
	}
	if len(withheld) > 0 {
		p.inform("these variables look like secrets and stay outside: " + strings.Join(withheld, ", ") + "; to use one, pass --secret NAME=HOST")
	}
}

// matchesName takes a final * in a pattern for any ending.
func matchesName(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		prefix, wild := strings.CutSuffix(pattern, "*")
		return name == pattern || wild && strings.HasPrefix(name, prefix)
	})
}
