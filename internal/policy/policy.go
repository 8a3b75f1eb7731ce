package policy

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// MaxRules is the most rules, and the most glob matches, that a policy holds.
const MaxRules = 10_000

// TempDir is the directory of which each sandbox gets its own.
const TempDir = "/tmp"

// A Frame is what a policy holds besides its rules.
type Frame struct {
	Workspace string
	Home      string // where the private home appears
	ReadOnly  bool   // every write grant gives reading only
}

// A Policy is all layers resolved. It never changes, so it can be shared.
type Policy struct {
	frame  Frame
	rules  []Rule
	notes  []Note
	byPath map[string][]int // indexes into rules, for each path that one names
	hosts  []hostRule
}

// Resolve joins the layers and settles their conflicts. A grant that loses
// stays in the policy as ignored, with the reason. The layers are not changed.
func Resolve(frame Frame, layers ...Layer) (*Policy, error) {
	p := &Policy{frame: frame, byPath: make(map[string][]int)}
	seen := make(map[string]bool)
	for _, layer := range layers {
		p.notes = append(p.notes, layer.Notes...)
		for _, r := range layer.Rules {
			r.Origin = layer.Origin
			r, err := frame.normalise(r)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.Source, err)
			}
			if id := r.identity(); !r.Active() || !seen[id] {
				seen[id] = seen[id] || r.Active()
				p.rules = append(p.rules, r)
			}
		}
	}
	if err := p.index(); err != nil {
		return nil, err
	}
	p.settlePaths()
	p.settleWatched()
	p.settleHosts()
	p.settleEnv()
	return p, nil
}

func (f Frame) normalise(r Rule) (Rule, error) {
	r.Matches, r.Except = slices.Clone(r.Matches), slices.Clone(r.Except)
	if r.Status == "" {
		r.Status = Enforced
	}
	if !r.Active() {
		return r, nil
	}
	var err error
	switch r.Kind {
	case Write, Read, Protect, Hide, Socket, Device:
		if !path.IsAbs(r.Target) {
			return r, fmt.Errorf("%q is not an absolute path", r.Target)
		}
		r.Target = path.Clean(r.Target)
		if r.Kind == Write && f.ReadOnly {
			r.Kind, r.Detail = Read, "the sandbox is read-only"
		}
	case Host, DenyHost:
		var h HostPattern
		if h, err = ParseHost(r.Target); err == nil {
			r.Target = h.String()
		}
	case Env, DenyEnv:
		err = CheckEnvName(r.Target)
	case Port:
		_, _, err = parsePort(r.Target)
	case Limit:
		_, _, err = parseLimit(r.Target)
	case Credential:
	default:
		err = fmt.Errorf("a rule of kind %q cannot be enforced", r.Kind)
	}
	return r, err
}

// identity is equal for two rules exactly when they have the same effect.
func (r Rule) identity() string {
	flags := []byte{byte('0' + r.Origin), '-', '-', '-', '-', '-'}
	for i, set := range []bool{r.Glob, r.Additive, r.Fixed, r.Latent, r.Value != nil} {
		if set {
			flags[i+1] = '+'
		}
	}
	parts := append([]string{string(r.Kind), r.Target, r.Via, string(flags)}, r.Except...)
	if r.Value != nil {
		parts = append(parts, *r.Value)
	}
	return strings.Join(parts, "\x00")
}

func (p *Policy) index() error {
	var written, matches int
	for i, r := range p.rules {
		if r.Origin != Builtin {
			written++
		}
		matches += len(r.Matches)
		if r.Active() && r.Kind.IsPath() {
			for _, at := range r.Paths() {
				p.byPath[at] = append(p.byPath[at], i)
			}
		}
	}
	if written > MaxRules {
		return fmt.Errorf("the settings hold %d rules and the limit is %d; name directories in place of their files", written, MaxRules)
	}
	if matches > MaxRules {
		return fmt.Errorf("patterns match %d paths and the limit is %d; name directories in place of their files", matches, MaxRules)
	}
	return nil
}

// Frame returns the workspace, home and access level.
func (p *Policy) Frame() Frame { return p.frame }

// Rules returns the rules of the given kinds, or all, in the layers' order.
// Ignored rules are among them.
func (p *Policy) Rules(kinds ...Kind) []Rule {
	var out []Rule
	for _, r := range p.rules {
		if len(kinds) == 0 || slices.Contains(kinds, r.Kind) {
			r.Matches, r.Except = slices.Clone(r.Matches), slices.Clone(r.Except)
			out = append(out, r)
		}
	}
	return out
}

// Active returns the rules of the given kinds, or all, that have an effect.
func (p *Policy) Active(kinds ...Kind) []Rule {
	return slices.DeleteFunc(p.Rules(kinds...), func(r Rule) bool { return !r.Active() })
}

// Notes returns what the user should be told about the layers.
func (p *Policy) Notes() []Note { return slices.Clone(p.notes) }

// Digest identifies what the policy enforces. Sources, order and ignored
// rules make no difference to it.
func (p *Policy) Digest() string {
	var ids []string
	for _, r := range p.rules {
		if r.Active() {
			ids = append(ids, r.identity())
		}
	}
	slices.Sort(ids)
	var text []byte
	for _, id := range append(ids, p.frame.Workspace, p.frame.Home, strconv.FormatBool(p.frame.ReadOnly)) {
		text = append(append(strconv.AppendInt(text, int64(len(id)), 10), ':'), id...)
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(text))
}

// overrule takes a grant out of force, and says so if a person wrote it.
func (p *Policy) overrule(i int, reason string) {
	r := p.rules[i].Ignore(reason)
	p.rules[i] = r
	if r.Origin != Builtin {
		p.notes = append(p.notes, Note{Level: Warning, Source: r.Source, Message: r.Target + " is not granted: " + reason})
	}
}

// A Decision is the policy's answer about one access.
type Decision struct {
	Allowed bool   `json:"allowed"`
	Rule    *Rule  `json:"rule,omitempty"` // nil when no rule speaks of it
	Reason  string `json:"reason"`
	Hint    string `json:"hint,omitempty"` // how to get the other answer
}
