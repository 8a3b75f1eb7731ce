package policy

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"path"
	"slices"
	"strconv"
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
	// GrantFlags make a command in a hint reach this sandbox, as in " --seat NAME".
	GrantFlags string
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
	count := 0
	for _, layer := range layers {
		count += len(layer.Rules)
	}
	p := &Policy{frame: frame, rules: make([]Rule, 0, count), byPath: make(map[string][]int, count)}
	seen := make(map[string]bool, count)
	for _, layer := range layers {
		p.notes = append(p.notes, layer.Notes...)
		for _, r := range layer.Rules {
			r.Origin = layer.Origin
			r, err := frame.normalise(r)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", r.Source, err)
			}
			// A variable that is named again may take back another layer's value.
			if r.Active() && (r.Kind != Env || r.Origin == Builtin) {
				id := r.identity()
				if seen[id] {
					continue
				}
				seen[id] = true
			}
			p.rules = append(p.rules, r)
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
	if r = r.clone(); r.Status == "" {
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
	case Host, DenyHost, Secret:
		var h HostPattern
		if h, err = ParseHost(r.Target); err == nil {
			r.Target = h.String()
		}
	case Env, DenyEnv:
		err = CheckEnvName(r.Target)
	case Port:
		_, err = ParsePortTarget(r.Target)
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
	id := string(r.Kind) + "\x00" + r.Target + "\x00" + r.Via + "\x00" + string(flags)
	if r.Value != nil {
		id += "\x00" + *r.Value
	}
	if r.Kind == Secret {
		id += "\x00" + r.Secret + "\x00" + r.Detail
	}
	if r.Imported || r.Yields {
		id += fmt.Sprint("\x00", r.Imported, r.Yields)
	}
	for _, except := range r.Except {
		id += "\x00" + except
	}
	return id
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
func (p *Policy) Rules(kinds ...Kind) []Rule { return slices.Collect(p.each(true, kinds)) }

// Active returns the rules of the given kinds, or all, that have an effect.
func (p *Policy) Active(kinds ...Kind) []Rule { return slices.Collect(p.Each(kinds...)) }

// Each is Active without the slice, for a policy that may be large.
func (p *Policy) Each(kinds ...Kind) iter.Seq[Rule] { return p.each(false, kinds) }

func (p *Policy) each(ignored bool, kinds []Kind) iter.Seq[Rule] {
	return func(yield func(Rule) bool) {
		for i := range p.rules {
			r := &p.rules[i]
			if (ignored || r.Status != Ignored) && (len(kinds) == 0 || slices.Contains(kinds, r.Kind)) && !yield(r.clone()) {
				return
			}
		}
	}
}

func (r *Rule) clone() Rule {
	c := *r
	c.Matches, c.Except = slices.Clone(r.Matches), slices.Clone(r.Except)
	return c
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
	sum, line := sha256.New(), []byte(nil)
	for _, id := range append(slices.Compact(ids), p.frame.Workspace, p.frame.Home, strconv.FormatBool(p.frame.ReadOnly)) {
		line = append(append(strconv.AppendInt(line[:0], int64(len(id)), 10), ':'), id...)
		sum.Write(line)
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil))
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
