package settings

import (
	"errors"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
)

// maxExceptions bounds the ! rules of a file, since every pattern carries them.
const maxExceptions = 100

// permissions reads the Tool(argument) rules that speak of files and hosts.
// All others concern the agent's prompts, and it applies them itself.
type permissions struct {
	*file
	spots      func(text string, kind policy.Kind) []writtenPath // the dialect's paths
	relative   []int                                             // the rules that an exception can narrow
	exceptions int
}

func (f *file) permissionKeys(spots func(string, policy.Kind) []writtenPath) []key {
	p := &permissions{file: f, spots: spots}
	return []key{
		{path: "permissions.allow", read: f.texts(p.allow)},
		{path: "permissions.deny", read: f.texts(p.deny), restricts: true},
		{path: "permissions.ask", read: func(*node) {}},
	}
}

// split returns a rule's tool and argument. It returns no tool for a rule
// that is about a whole tool.
func (p *permissions) split(n *node) (tool, argument string) {
	tool, rest, _ := strings.Cut(strings.TrimSpace(n.Text), "(")
	argument, closed := strings.CutSuffix(rest, ")")
	for _, known := range []string{"Read", "Edit", "Write", "WebFetch"} {
		if rest != "" && strings.EqualFold(strings.TrimSpace(tool), known) && (tool != known || !closed) {
			p.reject(n, policy.Setting, errors.New("this rule is malformed; write it as "+known+"(...)"))
			return "", ""
		}
	}
	if argument == "" || argument == "*" {
		return "", ""
	}
	return tool, argument
}

const writeRule = "Claude Code matches no path against Write(...); write Edit(...)"

func (p *permissions) allow(n *node) {
	switch tool, argument := p.split(n); {
	case tool == "WebFetch":
		p.host(n, policy.Host, argument)
	case tool == "Write" && p.dialect == claude:
		p.skip(n, policy.Setting, writeRule)
	case tool == "Edit" || tool == "Write":
		p.grant(n, argument)
	case tool == "Read" && (strings.HasPrefix(argument, "/") || strings.HasPrefix(argument, "~")):
		p.add(n, policy.Rule{Kind: policy.Setting, Target: n.Text}.Ignore("it only spares a prompt; to show the path, list it under sandbox.filesystem.allowRead"))
	}
}

func (p *permissions) grant(n *node, argument string) {
	if strings.HasPrefix(argument, "!") {
		p.skip(n, policy.Setting, "an exception counts only among the deny rules")
		return
	}
	first := len(p.layer.Rules)
	p.path(n, policy.Write, argument)
	for i := first; i < len(p.layer.Rules); i++ {
		// Deny is checked before allow, and such a rule is written ahead of its files.
		p.layer.Rules[i].Yields, p.layer.Rules[i].Optional = true, true
		// Mounting each match would cost a scan, and could only lift protections.
		if r := p.layer.Rules[i]; r.Glob && p.root != "" && policy.Within(r.Target, policy.EscapeGlob(p.root)) {
			p.layer.Rules[i] = r.Ignore("the workspace is writable already")
		}
	}
}

func (p *permissions) deny(n *node) {
	tool, argument := p.split(n)
	kind := policy.Protect
	switch {
	case tool == "WebFetch":
		p.host(n, policy.DenyHost, argument)
		return
	case tool == "Write" && p.dialect == claude:
		p.report(policy.Info, n, "usher protects this path, though %s", writeRule)
	case tool == "Read":
		kind = policy.Hide
	case tool != "Edit" && tool != "Write":
		return
	}
	if exception, ok := strings.CutPrefix(argument, "!"); ok && p.dialect == claude {
		p.except(n, kind, exception)
		return
	}
	first := len(p.layer.Rules)
	p.path(n, kind, argument)
	if !strings.HasPrefix(argument, "/") && !strings.HasPrefix(argument, "~") {
		for i := first; i < len(p.layer.Rules); i++ {
			p.relative = append(p.relative, i)
		}
	}
}

func (p *permissions) path(n *node, kind policy.Kind, argument string) {
	for _, text := range p.spellings(n, kind, argument) {
		for _, at := range p.spots(text, kind) {
			p.addWritten(n, kind, at)
		}
	}
}

// except takes matches away from the earlier relative patterns of one kind.
func (p *permissions) except(n *node, kind policy.Kind, text string) {
	if p.exceptions++; p.exceptions > maxExceptions || len(text) > maxPath || strings.Count(text, "**") > maxBranches {
		p.skip(n, policy.Setting, "the file's exceptions are too many or too long")
		return
	}
	pattern, glob := p.spots(text, kind)[0].target("*?")
	if !glob {
		pattern = policy.EscapeGlob(pattern)
	}
	used := false
	for _, i := range p.relative {
		r := &p.layer.Rules[i]
		if r.Kind != kind || !r.Active() {
			continue
		}
		if r.Glob {
			r.Except, used = append(r.Except, pattern), true
		} else if doublestar.MatchUnvalidated(pattern, r.Target) {
			*r, used = r.Ignore("excepted at "+n.Pos.String()), true
		}
	}
	if !used {
		p.skip(n, policy.Setting, "no earlier relative pattern has it as a match, and a denied directory stays denied whole")
	}
}

func (p *permissions) host(n *node, kind policy.Kind, argument string) {
	name, ok := strings.CutPrefix(argument, "domain:")
	host, err := policy.ParseHost(strings.TrimSpace(name))
	switch {
	case !ok:
		p.skip(n, kind, "write it as WebFetch(domain:example.com)")
	case err != nil:
		p.skip(n, kind, err.Error())
	default:
		p.add(n, policy.Rule{Kind: kind, Target: host.String()})
	}
}
