package resolve

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

func (r *Resolution) unconfined() policy.Decision {
	return policy.Decision{Allowed: true, Reason: "nothing is confined (" + r.UnconfinedBy + ")"}
}

// WhyPath decides one access to a path. A relative one starts at the workspace.
func (r *Resolution) WhyPath(write bool, typed string) policy.Decision {
	if r.UnconfinedBy != "" {
		return r.unconfined()
	}
	files := paths.New()
	at := files.Find(r.Dirs.Abs(typed, r.StartDir())).Path
	if access, _ := r.Access(at); access == policy.Absent && (policy.Within(at, "/dev") || policy.Within(at, "/proc")) {
		return whyVirtual(at, write)
	}
	dir := at
	for exists, isDir := files.Stat(dir); !exists || !isDir; exists, isDir = files.Stat(dir) {
		dir = path.Dir(dir)
	}
	if dir == "/" || dir == r.Home || dir == policy.TempDir { // too wide to suggest
		if dir = path.Dir(at); dir == "/" || dir == r.Home || dir == policy.TempDir {
			dir = at
		}
	}
	verdict := r.CanRead(at)
	if write {
		verdict = r.CanWrite(at, dir)
	}
	if !verdict.Allowed && verdict.Rule != nil && verdict.Rule.Status == policy.Watched && files.Info(at) == nil {
		verdict.Reason += "; as it does not exist yet, that is only watched"
	}
	for _, rule := range r.Active(policy.Hide, policy.Protect) {
		if !verdict.Allowed || !rule.Glob || !write && rule.Kind != policy.Hide || !paths.Covers(rule, at) {
			continue
		}
		if rule.Status == policy.Enforced {
			if verdict.Rule == nil || !paths.Covers(rule, verdict.Rule.Target) { // else a deeper grant has reopened it
				return policy.Decision{Rule: &rule, Reason: fmt.Sprintf("it matches %s (%s)", rule.Target, rule.Source), Hint: "to allow it, remove the rule at " + rule.Source}
			}
		} else if slices.ContainsFunc(r.Files.Lapsed(), func(lapsed policy.Rule) bool { return lapsed.Source == rule.Source && lapsed.Target == rule.Target }) {
			verdict.Reason += fmt.Sprintf("; it matches %s (%s), but %s", rule.Target, rule.Source, rule.Reason)
		} else if files.Info(at) == nil {
			return policy.Decision{
				Rule: &rule, Hint: "to allow it, remove the rule at " + rule.Source,
				Reason: fmt.Sprintf("it matches %s (%s); as it does not exist yet, that is only watched", rule.Target, rule.Source),
			}
		}
	}
	return verdict
}

func whyVirtual(at string, write bool) policy.Decision {
	switch strings.TrimPrefix(at, "/dev/") {
	case "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts/ptmx":
		return policy.Decision{Allowed: true, Reason: "every sandbox has this device"}
	}
	if policy.Within(at, "/proc") {
		return policy.Decision{Allowed: !write, Reason: "the sandbox has a /proc of its own, whose system-wide knobs are read-only"}
	}
	return policy.Decision{Reason: "the sandbox has a minimal /dev of its own", Hint: "to allow it, pass --device " + policy.Quote(at)}
}

// WhyNet decides one connection.
func (r *Resolution) WhyNet(host string) (policy.Decision, error) {
	port := 443
	if u, err := url.Parse(host); err == nil && u.Host != "" {
		if host = u.Host; u.Scheme == "http" {
			port = 80
		}
	}
	target, err := policy.ParseHost(host)
	if err != nil {
		return policy.Decision{}, err
	}
	if target.Port != 0 {
		port = target.Port
	}
	if r.UnconfinedBy != "" {
		return r.unconfined(), nil
	}
	return egress.Decide(r.Policy, target.Host, port), nil
}

// WhyEnv says whether a variable from outside reaches commands. It shows no value.
func (r *Resolution) WhyEnv(name string) (policy.Decision, error) {
	if err := policy.CheckEnvName(name); err != nil || strings.HasSuffix(name, "*") {
		return policy.Decision{}, fmt.Errorf("%.80q is not a variable's name; write one such as EDITOR", name)
	}
	if r.UnconfinedBy != "" {
		return r.unconfined(), nil
	}
	for _, s := range r.Secrets {
		if s.Variable == name || s.Name == name {
			reason := "it is a secret (" + s.Source + "), so commands get a stand-in that works only at its hosts"
			return policy.Decision{Reason: reason, Hint: "usher explain lists those"}, nil
		}
	}
	if r.Agent != nil && r.Agent.StandsInFor(name) {
		return policy.Decision{Reason: "it is a key of " + r.Agent.Adapter.Name + ", so commands get a stand-in", Hint: "usher explain says where that works"}, nil
	}
	if strings.HasPrefix(name, "USHER_") || slices.ContainsFunc(append(egress.Environ(""), "HOME=", "PWD=", "TMPDIR="), func(entry string) bool {
		return strings.HasPrefix(entry, name+"=")
	}) {
		return policy.Decision{Allowed: true, Reason: "usher sets it itself, for the sandbox"}, nil
	}
	verdict := r.CanPass(name)
	if _, set := r.Env.Lookup(name); !set && (verdict.Rule == nil || verdict.Rule.Value == nil) {
		verdict.Reason += "; it is not set outside"
	}
	return verdict, nil
}

// Why answers a question about a path ("read" or "write"), a host ("net") or a variable ("env").
func (r *Resolution) Why(access, target string) (policy.Decision, error) {
	switch access {
	case "net":
		return r.WhyNet(target)
	case "env":
		return r.WhyEnv(target)
	default:
		return r.WhyPath(access == "write", target), nil
	}
}
