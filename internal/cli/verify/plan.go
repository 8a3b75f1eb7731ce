package verify

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

// A check is one row of the matrix: probes that the policy answers alike.
type check struct {
	kind     policy.Kind // "" for what no rule mentions
	verb     string
	source   string
	declared bool
	targets  []string // as shown, one for each probe
	probes   []probe
	outside  bool // the probes run outside, while the sandbox is up
}

// A plan is what to try for one policy.
type plan struct {
	env     dirs.Environ // of the front ends, with canaries
	salt    string
	checks  []*check
	untried []Untried
	tried   map[probe]bool
}

const (
	canary   = "USHER_VERIFY_CANARY"
	unlisted = "no rule"
)

func newPlan(p *sandbox.Preview, secretFile, server string) *plan {
	pl := &plan{env: append(os.Environ(), canary+"="+rand.Text()), salt: rand.Text()[:8], tried: make(map[probe]bool)}
	rules := slices.Clone(p.Report.Rules)
	order := []policy.Kind{policy.Write, policy.Protect, policy.Read, policy.Hide, policy.Socket, policy.Device,
		policy.Env, policy.DenyEnv, policy.Credential, policy.Host, policy.Secret, policy.DenyHost, policy.Port}
	slices.SortStableFunc(rules, func(a, b policy.Rule) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	for _, r := range rules {
		if name := variable(r); r.Kind == policy.DenyEnv && pl.env.Get(name) == "" {
			pl.env = append(pl.env, name+"="+rand.Text())
		}
	}
	for _, r := range rules {
		if why := pl.addRule(p, r); why != "" {
			pl.untried = append(pl.untried, Untried{r.Kind, r.Target, r.Source, why, r.Origin == policy.Builtin})
		}
	}
	none := policy.Rule{Source: unlisted}
	frame := p.Frame()
	for _, action := range []action{read, write} {
		for _, path := range []string{frame.Home, filepath.Dir(frame.Workspace), secretFile} {
			pl.addPath(p, none, action, path)
		}
	}
	for _, entry := range pl.env {
		name, _, _ := strings.Cut(entry, "=")
		if name == canary || slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(w string) bool { return strings.Contains(name, w) }) {
			pl.addVariable(p, none, name)
		}
	}
	pl.add(p, none, "reach", "an unlisted host", probe{Action: ask, Target: "usher-verify.invalid:443"})
	pl.add(p, none, "reach", "this machine, by proxy", probe{Action: tunnel, Target: server})
	pl.add(p, none, "dial", "this machine, directly", probe{Action: dial, Target: server})
	return pl
}

// addRule returns why the rule cannot be tried, if it cannot.
func (pl *plan) addRule(p *sandbox.Preview, r policy.Rule) string {
	switch {
	case r.Status == policy.Ignored:
		return "ignored: " + r.Reason
	case r.Status == policy.Watched:
		return "only watched: covered if it appears"
	case r.Kind.IsPath():
		return pl.addPaths(p, r)
	case r.Kind == policy.Env && r.Origin == policy.Builtin:
		return "standard variable"
	case r.Kind == policy.Env && r.Value != nil:
		pl.add(p, r, "see", "$"+r.Target, probe{see, r.Target, valueIdentity(pl.salt, *r.Value)})
	case r.Kind == policy.Env || r.Kind == policy.DenyEnv || r.Kind == policy.Credential:
		found := false
		for _, entry := range pl.env {
			name, _, _ := strings.Cut(entry, "=")
			if prefix, wild := strings.CutSuffix(r.Target, "*"); name == r.Target || wild && strings.HasPrefix(name, prefix) {
				found = pl.addVariable(p, r, name) || found
			}
		}
		if !found {
			return "no such variable is set here"
		}
	case r.Kind == policy.Host || r.Kind == policy.DenyHost:
		pl.add(p, r, "reach", r.Target, probe{Action: ask, Target: sampleHost(r.Target)})
	case r.Kind == policy.Secret:
		pl.addSecret(p, r)
	case r.Kind == policy.Port && r.PortMap().Direction == policy.Publish && !sandbox.Has(p.Report.Backend, "private-loopback"):
		return "a server inside takes that port itself"
	case r.Kind == policy.Port && sandbox.Has(p.Report.Backend, "private-loopback"): // elsewhere the port is taken either way
		direction, port := r.Port()
		c := pl.add(p, r, string(direction), fmt.Sprint("port ", port), probe{Action: find, Target: fmt.Sprint("127.0.0.1:", port)})
		c.outside = direction == policy.Publish
	default:
		return "there is no harmless way"
	}
	return ""
}

func (pl *plan) addPaths(p *sandbox.Preview, r policy.Rule) string {
	actions := []action{read}
	switch r.Kind {
	case policy.Write, policy.Protect:
		actions = []action{write}
	case policy.Read:
		actions = []action{read, write}
	}
	why := "no such file"
	for _, path := range existing(r, p.Frame().Workspace) {
		if _, err := os.Lstat(path); err == nil && why != "" {
			why = "you cannot do that outside a sandbox either"
		}
		for _, action := range actions {
			if pl.addPath(p, r, action, path) {
				why = ""
			}
		}
	}
	if name := sampleName(r); !r.Kind.IsGrant() && canCreate(p, name) {
		pl.add(p, r, string(create), name, probe{Action: create, Target: name})
		why = ""
	}
	return why
}

// existing returns a rule's paths. A pattern that the gate enforces has none,
// so its first match in the workspace stands for them.
func existing(r policy.Rule, workspace string) []string {
	found := r.Paths()
	if !r.Glob || len(found) > 0 || r.Origin == policy.Builtin {
		return found
	}
	left := 50_000
	_ = filepath.WalkDir(workspace, func(path string, _ fs.DirEntry, _ error) error { // what cannot be listed is not tried
		if paths.Covers(r, path) {
			found = []string{path}
		}
		if left--; left == 0 || len(found) > 0 {
			return fs.SkipAll
		}
		return nil
	})
	return found
}

// sampleName returns a path that a rule covers, or "" if none comes to mind.
func sampleName(r policy.Rule) string {
	if !r.Glob {
		return r.Target
	}
	name := strings.NewReplacer("**/", "", "**", "usher-verify", "*", "usher-verify", "?", "x", `\\`, `\`, `\`, "").Replace(policy.Alternatives(r.Target)[0])
	if !paths.Covers(r, name) {
		return ""
	}
	return name
}

// canCreate reports whether only a rule about that very name keeps a sandbox from making it.
func canCreate(p *sandbox.Preview, name string) bool {
	dir, exists := pathProbe(write, filepath.Dir(name))
	access, _ := p.Access(dir.Target)
	_, err := os.Lstat(name)
	return name != "" && exists && access == policy.Writable && dir.permitted() && errors.Is(err, fs.ErrNotExist)
}

// addPath adds a probe only if it would succeed outside, so that its failure
// inside is the sandbox's doing.
func (pl *plan) addPath(p *sandbox.Preview, r policy.Rule, action action, path string) bool {
	pr, exists := pathProbe(action, path)
	if !exists || !pr.permitted() {
		return false
	}
	pl.add(p, r, string(action), pr.Target, pr)
	return true
}

func pathProbe(action action, path string) (probe, bool) {
	path, err := filepath.EvalSymlinks(path)
	info, statErr := os.Stat(path)
	if err != nil || statErr != nil {
		return probe{}, false
	}
	return probe{action, path, fileIdentity(info)}, true
}

func (pl *plan) addVariable(p *sandbox.Preview, r policy.Rule, name string) bool {
	value := pl.env.Get(name)
	if value != "" {
		pl.add(p, r, "see", "$"+name, probe{see, name, valueIdentity(pl.salt, value)})
	}
	return value != ""
}

// add puts a probe in the row of its rule. Built-in rules share rows.
func (pl *plan) add(p *sandbox.Preview, r policy.Rule, verb, target string, pr probe) *check {
	c := &check{kind: r.Kind, verb: verb, source: r.Source, declared: pl.declares(p, pr)}
	if r.Source == unlisted && pl.tried[pr] {
		return c
	}
	pl.tried[pr] = true
	shared := r.Origin == policy.Builtin || r.Source == unlisted || r.Glob
	if r.Origin == policy.Builtin && !strings.HasPrefix(r.Source, "built-in") {
		c.source, _, _ = strings.Cut(r.Source, ":")
	}
	i := slices.IndexFunc(pl.checks, func(old *check) bool {
		return shared && old.verb == c.verb && old.source == c.source && old.declared == c.declared
	})
	if i >= 0 {
		c = pl.checks[i]
	} else {
		pl.checks = append(pl.checks, c)
	}
	if !slices.Contains(c.probes, pr) {
		c.targets, c.probes = append(c.targets, target), append(c.probes, pr)
	}
	return c
}

// declares returns what a policy says of a probe.
func (pl *plan) declares(p *sandbox.Preview, pr probe) bool {
	switch pr.Action {
	case read:
		access, _ := p.Access(pr.Target)
		return access.Real() && p.WhyPath(false, pr.Target).Allowed // only that knows patterns
	case create:
		return p.WhyPath(true, pr.Target).Allowed
	case write:
		access, _ := p.Access(pr.Target)
		return access == policy.Writable && p.WhyPath(true, pr.Target).Allowed
	case see:
		value, set := dirs.Environ(p.Environ(pl.env)).Lookup(pr.Target)
		return set && valueIdentity(pl.salt, value) == pr.Identity
	case ask, tunnel:
		d, err := p.WhyNet(pr.Target)
		return err == nil && d.Allowed
	case use:
		return declaresUse(p, pr)
	case find:
		return slices.ContainsFunc(p.Active(policy.Port), func(r policy.Rule) bool {
			_, port := r.Port()
			return pr.Target == fmt.Sprint("127.0.0.1:", port)
		})
	default:
		return false
	}
}

// variable returns a name that the rule covers.
func variable(r policy.Rule) string { return strings.Replace(r.Target, "*", canary, 1) }

// sampleHost returns a host and port that a pattern covers.
func sampleHost(pattern string) string {
	h, _ := policy.ParseHost(pattern) // the policy has accepted it
	if h.Host == "*" {
		h.Host = "*.example.com"
	}
	return net.JoinHostPort(strings.Replace(h.Host, "*", "usher-verify", 1), strconv.Itoa(cmp.Or(h.Port, 443)))
}
