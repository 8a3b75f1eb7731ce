package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/sys/printable"
)

// CanRead decides whether the sandbox can read the machine's file at a clean
// absolute path with no links in it.
func (p *Policy) CanRead(at string) Decision {
	access, rule := p.Access(at)
	d := describe(access, rule)
	if d.Allowed = access.Real(); d.Allowed {
		d.Hint = "to deny it, pass --hide " + Quote(at)
	} else {
		d.Hint = p.remedy(rule, at, "pass --allow-read "+Quote(at))
	}
	return d
}

// CanWrite decides whether the sandbox can change the machine's file at a
// clean absolute path with no links in it. The hint offers dir as the
// directory to add.
func (p *Policy) CanWrite(at, dir string) Decision {
	access, rule := p.Access(at)
	d := describe(access, rule)
	switch d.Allowed = access == Writable; {
	case d.Allowed:
		d.Hint = "to deny it, list it under sandbox.filesystem.denyWrite, or pass --read-only"
	case p.frame.ReadOnly:
		d.Hint = "the sandbox is read-only; to allow it, start one without --read-only"
	case rule != nil && !rule.Kind.IsGrant():
		d.Hint = p.remedy(rule, at, "list "+Quote(rule.Target)+" under sandbox.filesystem.allowWrite in your user settings")
	default:
		d.Hint = p.grantHint("add-dir", dir, func(r Rule) bool { return r.Kind == Write && Within(at, r.Target) })
	}
	return d
}

// grantHint names the command that grants a target. If the project already
// asks for it, that command is trust.
func (p *Policy) grantHint(command, target string, asks func(Rule) bool) string {
	for _, r := range p.rules {
		if r.Untrusted && asks(r) {
			return "the project asks for it (" + r.Source + "); to allow it, run: usher trust" + p.frame.GrantFlags
		}
	}
	return "to allow it, run: usher " + command + " " + Quote(target) + p.frame.GrantFlags
}

func describe(access Access, rule *Rule) Decision {
	switch {
	case access == Private:
		return Decision{Reason: "the sandbox has a private directory there, and the real one is out of reach"}
	case rule == nil:
		return Decision{Reason: "no rule grants it, and everything else is hidden"}
	}
	state := "read-only"
	if access == Writable {
		state = "writable"
	} else if !rule.Kind.IsGrant() {
		state = rule.Kind.participle()
	}
	return Decision{Rule: rule, Reason: fmt.Sprintf("%s is %s (%s)", rule.Target, state, rule.Source)}
}

func (p *Policy) remedy(rule *Rule, at, grant string) string {
	for _, dir := range Lineage(at) {
		for _, i := range p.byPath[dir] {
			if p.rules[i].Fixed && rule != nil && rule.Kind == Hide {
				return "usher's own files cannot be granted"
			}
		}
	}
	if rule != nil && rule.Origin != Builtin && !rule.Kind.IsGrant() {
		return "to allow it, remove the rule at " + rule.Source
	}
	return "to allow it, " + grant
}

// Quote returns s as one word of a command that a person is shown.
func Quote(s string) string {
	if printable.Is(s) {
		return ShellWord(s)
	}
	escaped := strconv.Quote(s)
	return "$'" + strings.ReplaceAll(escaped[1:len(escaped)-1], "'", `\'`) + "'"
}

// ShellWord returns s as one word for any sh to run. It keeps control characters.
func ShellWord(s string) string {
	plain := func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune("/._-:@%+=,", r)
	}
	if s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !plain(r) }) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
