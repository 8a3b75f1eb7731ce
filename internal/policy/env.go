package policy

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// EnvRule reads NAME, which passes a variable on, or NAME=VALUE, which sets it.
func EnvRule(entry, source string) Rule {
	name, value, set := strings.Cut(entry, "=")
	r := Rule{Kind: Env, Target: name, Source: source}
	if set {
		r.Value = &value
	}
	return r
}

// CheckEnvName reports whether name can be the target of an Env or DenyEnv rule.
func CheckEnvName(name string) error {
	stem := strings.TrimSuffix(name, "*")
	if stem == "" || strings.ContainsFunc(stem, func(r rune) bool { return r <= ' ' || r == '=' || r == '*' || r == '$' }) {
		return fmt.Errorf("%q is not a variable's name; write NAME, PREFIX_* or NAME=VALUE", name)
	}
	return nil
}

func envMatch(pattern, name string) bool {
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		return strings.HasPrefix(name, prefix)
	}
	return pattern == name
}

func (p *Policy) settleEnv() {
	setBy := make(map[string]int)
	for i := range p.rules {
		if r := &p.rules[i]; r.Value != nil && r.Active() {
			if earlier, ok := setBy[r.Target]; ok {
				p.rules[earlier] = p.rules[earlier].Ignore("set again by " + r.Source)
			}
			setBy[r.Target] = i
		}
	}
	for _, deny := range p.Active(DenyEnv) {
		for i, r := range p.rules {
			if r.Kind == Env && r.Active() && envMatch(deny.Target, r.Target) {
				p.overrule(i, fmt.Sprintf("%s is denied (%s)", deny.Target, deny.Source))
			}
		}
	}
}

// Environ returns the variables that the policy lets through from outside, or
// sets, as sorted NAME=VALUE entries. Of two values, the later layer's wins.
func (p *Policy) Environ(outside []string) []string {
	vars := make(map[string]string)
	for _, r := range p.Active(Env) {
		if r.Value != nil {
			vars[r.Target] = r.Target + "=" + *r.Value
			continue
		}
		for _, entry := range outside {
			if name, _, _ := strings.Cut(entry, "="); envMatch(r.Target, name) {
				vars[name] = entry
			}
		}
	}
	for _, deny := range p.Active(DenyEnv) {
		maps.DeleteFunc(vars, func(name, _ string) bool { return envMatch(deny.Target, name) })
	}
	return slices.Sorted(maps.Values(vars))
}

// CanPass decides whether commands get a variable.
func (p *Policy) CanPass(name string) Decision {
	for r := range p.Each(DenyEnv) {
		if envMatch(r.Target, name) {
			return Decision{Rule: &r, Reason: r.Target + " is denied (" + r.Source + ")", Hint: "to allow it, remove the rule at " + r.Source}
		}
	}
	for _, r := range slices.Backward(p.Active(Env)) {
		if envMatch(r.Target, name) {
			how := " is passed in ("
			if r.Value != nil {
				how = " is set ("
			}
			return Decision{Allowed: true, Rule: &r, Reason: r.Target + how + r.Source + ")", Hint: "to deny it, list it under sandbox.env.deny"}
		}
	}
	return Decision{Reason: "no rule passes it in", Hint: "to allow it, start with --env " + name + ", or with --secret " + name + "=HOST if it is a token"}
}
