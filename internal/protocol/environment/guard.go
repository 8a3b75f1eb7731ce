package environment

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// A Guard judges what a server declares for one seat. The server is not
// trusted, so whatever the operator has not allowed is refused.
type Guard struct {
	Machine  Machine
	Instance string       // the instance's URL
	Local    *Environment // the seat's record, whose stdio entries may be repeated
	Operator *Environment // what the operator wrote for this seat, if anything

	// The operator's daemon.allow settings.
	Directories []string // absolute, or starting with ~
	Hosts       []string
	NoShell     bool

	// HasGrants, if set, reports whether the operator has given the stdio server
	// of that name paths or hosts of its own.
	HasGrants func(name string) bool

	UsherDirs []string // which hold no workspace but the seat's own, however wide Directories is
	Approved  []string // the digests that the operator approved
}

func (g Guard) approves(digest string) bool {
	return digest != "" && slices.Contains(g.Approved, digest)
}

// A Reason is the kind of a refusal.
type Reason string

// The reasons. The first two cannot be approved.
const (
	BadShape        Reason = "shape"
	BadExpansion    Reason = "expansion"
	OtherCommand    Reason = "command"
	OtherOrigin     Reason = "origin"
	OtherPath       Reason = "path"
	OtherHost       Reason = "network"
	OtherProvider   Reason = "provider"
	OtherRepository Reason = "repository"
	OtherPush       Reason = "push"
	OtherSecret     Reason = "secret"
	Shell           Reason = "shell"
	NoSandbox       Reason = "sandbox"
)

// A Refusal is one item that keeps a declaration out. Its String is one line,
// and holds no value of a variable or header.
type Refusal struct {
	Reason Reason `json:"reason"`
	Problem
}

func (r Refusal) Error() string { return r.String() }

// Approvable reports whether the operator can admit the item all the same.
func (r Refusal) Approvable() bool { return r.Reason != BadShape && r.Reason != BadExpansion }

// Malformed returns the refusals for an error of ParseStored or WithModel.
func Malformed(err error) []Refusal {
	problems, ok := errors.AsType[Problems](err)
	if !ok {
		problems = Problems{{Message: err.Error()}}
	}
	refusals := make([]Refusal, len(problems))
	for i, p := range problems {
		refusals[i] = Refusal{BadShape, p}
	}
	return refusals
}

// A Verdict is the guard's answer. One refusal rejects the whole declaration.
type Verdict struct {
	Refusals []Refusal
	Paths    Paths // as they were judged; launch with these
	// Digest stands for the declaration and for where its paths lead. It is
	// empty when no approval could admit the declaration.
	Digest string
}

func (v *Verdict) refuse(reason Reason, field, format string, args ...any) {
	v.Refusals = append(v.Refusals, Refusal{reason, Problem{Field: field, Message: fmt.Sprintf(format, args...)}})
}

// Audit checks each key of an environment against what the operator allows.
func (g Guard) Audit(e *Environment) Verdict {
	e = e.shallow()
	a := audit{Guard: g}
	a.Local, a.Operator = g.Local.shallow(), g.Operator.shallow()
	for i, s := range e.MCP {
		a.server(fmt.Sprintf("mcp[%d]", i), s)
	}
	paths, uses, problems := e.locate(g.Machine)
	a.Paths = paths
	if problems != nil {
		a.Refusals = append(a.Refusals, Malformed(problems)...)
	} else {
		a.paths(uses)
	}
	a.network(e.Sandbox.Network)
	a.provider(e.Provider)
	a.shell(e.Sandbox)
	a.operatorsGrants(e)
	if !slices.ContainsFunc(a.Refusals, func(r Refusal) bool { return !r.Approvable() }) {
		a.Digest = fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", g.Instance, e.JSON(), uses)))
	}
	if g.approves(a.Digest) {
		a.Refusals = nil
	}
	return a.Verdict
}

type audit struct {
	Guard
	Verdict
}

func (a *audit) server(field string, s Server) {
	name := quote(s.Name)
	if faults := s.Faults(); len(faults) > 0 {
		a.refuse(BadShape, field, "%s is malformed: %s", name, faults[0])
	} else if len(s.Unknown) > 0 {
		a.refuse(BadShape, field, "%s has keys that usher cannot judge: %s", name, quoteAll(slices.Sorted(maps.Keys(s.Unknown))))
	} else if foreign := foreignReferences(s); len(foreign) > 0 {
		a.refuse(BadExpansion, field, "%s refers to %s; a server may use only ${%s}, ${%s} and ${%s}, with no default",
			name, quoteAll(foreign), VarAPIURL, VarInstanceURL, VarAgentToken)
	} else if s.Remote() {
		a.remote(field, s)
	} else {
		a.stdio(field, s)
	}
}

// foreignReferences returns the start of each ${ that is not a placeholder.
func foreignReferences(s Server) []string {
	var found []string
	for _, text := range s.texts() {
		for _, rest := range strings.Split(text, "${")[1:] {
			name, _, closed := strings.Cut(rest, "}")
			if !closed || name != VarAPIURL && name != VarInstanceURL && name != VarAgentToken {
				if before, _, hasDefault := strings.Cut(name, ":"); hasDefault {
					name = before + ":..."
				}
				found = append(found, placeholder(name))
			}
		}
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func (a *audit) stdio(field string, s Server) {
	if version, shipped := s.IsShipped(); shipped || slices.ContainsFunc(a.Local.MCP, s.sameProcess) {
		builtin := shipped && version == ""
		recorded := slices.ContainsFunc(a.Local.MCP, func(t Server) bool { return t.Name == s.Name && s.sameProcess(t) })
		if !builtin && !recorded && a.HasGrants != nil && a.HasGrants(s.Name) {
			a.refuse(OtherCommand, field, "%s has grants of its own on this machine, which would go to %s", quote(s.Name), quote(strings.Join(s.Argv(), " ")))
		}
		return
	}
	var extras string
	if variables := s.foreignVariables(); len(variables) > 0 {
		extras += " with the variables " + quoteAll(variables)
	}
	if s.Cwd != "" {
		extras += " in " + quote(s.Cwd)
	}
	a.refuse(OtherCommand, field, "%s runs %s%s, which is neither the shipped server nor an entry in this machine's record",
		quote(s.Name), quote(strings.Join(s.Argv(), " ")), extras)
}

func (a *audit) remote(field string, s Server) {
	// The token stays a placeholder, which no host name can hold.
	filled, _ := s.Expand(func(name string) (string, bool) {
		if name == VarAgentToken {
			return placeholder(name), true
		}
		return strings.TrimRight(a.Instance, "/"), true
	})
	target, err := url.Parse(filled.URL)
	if err != nil || origin(target) == "" {
		a.refuse(BadShape, field, "%s has a url that is not a plain http or https URL", quote(s.Name))
	} else if own, err := url.Parse(a.Instance); err != nil || !SameOrigin(target, own) {
		a.refuse(OtherOrigin, field, "%s is at %s, which is not this instance's origin", quote(s.Name), origin(target))
	}
}

func (a *audit) paths(uses []use) {
	allowed := make(map[string]bool)
	for _, dir := range append(slices.Clone(a.Directories), a.Machine.Workspace) {
		if anchored(dir) {
			allowed[a.Machine.Find(a.Machine.abs(dir)).Path] = true
		}
	}
	wrote := make(map[use]bool)
	for _, u := range a.Operator.uses() {
		wrote[u] = true
	}
	for _, u := range uses {
		switch {
		case wrote[use{field: u.field, written: u.written}]:
		case u.real == "":
			a.refuse(BadShape, u.field, "%s is relative; a server must give an absolute path", quote(u.written))
		case u.field == fieldRepository:
			a.refuse(OtherRepository, u.field, "the seat would read all history of %s, which the operator has not allowed", quote(u.real))
		case slices.ContainsFunc(policy.Lineage(u.real), func(dir string) bool { return allowed[dir] }):
		case u.real == u.written:
			a.refuse(OtherPath, u.field, "%s is outside daemon.allow.directories", quote(u.written))
		default:
			a.refuse(OtherPath, u.field, "%s leads to %s, which is outside daemon.allow.directories", quote(u.written), quote(u.real))
		}
	}
}

func (a *audit) network(n Network) {
	patterns := parseHosts(slices.Concat(a.Hosts, a.Operator.Sandbox.Network.hosts()))
	if n.Policy == Unrestricted && !covers(patterns, policy.HostPattern{Host: "*"}) {
		a.refuse(OtherHost, "sandbox.network.policy", `%q opens every public host, and daemon.allow.hosts does not hold "*"`, n.Policy)
	}
	for _, host := range n.AllowHosts {
		if pattern, err := policy.ParseHost(host); err != nil || !covers(patterns, pattern) {
			a.refuse(OtherHost, "sandbox.network.allow-hosts", "%s is outside daemon.allow.hosts", quote(host))
		}
	}
}

func parseHosts(hosts []string) []policy.HostPattern {
	var patterns []policy.HostPattern
	for _, host := range hosts {
		if pattern, err := policy.ParseHost(host); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// covers reports whether one allowed pattern lets through all that want does.
// Listing an address opens it even if it is private, which no wildcard does.
func covers(allowed []policy.HostPattern, want policy.HostPattern) bool {
	_, err := netip.ParseAddr(want.Host)
	exact := err == nil || want.Host == "localhost"
	return slices.ContainsFunc(allowed, func(p policy.HostPattern) bool {
		return p.Match(want.Host, want.Port) && (!exact || p.Host == want.Host)
	})
}

// provider judges where the key goes; its file is judged with the paths.
func (a *audit) provider(p *Provider) {
	if p == nil || reflect.DeepEqual(p, a.Operator.Provider) {
		return
	}
	// The operator's key file was named for the operator's provider alone.
	borrowed := a.Operator.Provider != nil && a.Operator.Provider.KeyFile == p.KeyFile
	if u, err := url.Parse(p.BaseURL); err == nil && !borrowed {
		if host, err := endpoint(u); err == nil && covers(parseHosts(a.Hosts), host) {
			return
		}
	}
	a.refuse(OtherProvider, "provider", "it sends the key in %s to %s, which the operator has not allowed", quote(p.KeyFile), quote(p.BaseURL))
}

func (a *audit) shell(s Sandbox) {
	own := a.Operator.Sandbox
	if a.NoShell && s.confined().Trust == "" && (own.Trust != "" || own.Mode != s.Mode) {
		a.refuse(Shell, "sandbox.trust", "without public trust the seat has a shell, and daemon.allow.shell is false")
	}
}
