package settings

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/tomlfile"
)

type node = jsonfile.Node

// A key is one setting of a dialect.
type key struct {
	path string // its name and those of the objects around it, joined by dots
	read func(*node)
	// restricts makes a mistake an error even in another tool's file.
	restricts bool
}

// A file is a settings file, and all that reading it has found.
type file struct {
	source
	dirs  dirs.Dirs
	agent string // the one that is launched
	raw   []byte
	doc   *jsonfile.Document // nil for TOML
	tree  *node
	keys  []key
	key   key // the one being read

	names, namePaths []string // see index
	unknownKeys      int

	layer    policy.Layer
	added    []policy.Rule // additional directories
	problems []Problem
	failed   bool

	readOnly    bool
	backend     string
	disabledBy  string
	plugins     []string
	secrets     []secret.Setting
	daemon      Daemon
	preferences Preferences
	checkpoints Checkpoints
	notImported []dialect
	locks       []lock
}

// parse reads a file's bytes. Whatever is wrong with them is in its problems.
func (req Request) parse(src source, raw []byte) *file {
	f := &file{source: src, dirs: req.Dirs, agent: req.Agent, raw: raw, layer: policy.Layer{Origin: policy.User}}
	if src.place == inProject || src.place == inRepository {
		f.layer.Origin = policy.Project
	}
	// Other sandboxes leave empty files at these paths, as mount points.
	if len(bytes.TrimSpace(raw)) == 0 && src.place != byName && src.dialect != usher {
		return f
	}
	var err error
	if f.dialect == codex {
		f.tree, err = tomlfile.Parse(src.path, raw)
	} else if f.doc, err = jsonfile.Parse(src.path, raw); err == nil {
		f.tree = f.doc.Root
	}
	if err != nil {
		f.failed, f.problems = true, Problems(src.path, err)
		return f
	}
	root := f.tree
	if root.Kind != jsonfile.Object {
		f.report(Error, root, "settings must be an object, { ... }, not %s", root.Kind)
		return f
	}
	if f.isForeign(root) {
		return f
	}
	if f.dialect == "" {
		f.dialect = detect(root)
	}
	if f.dialect == usher && !f.knowsVersion(root.Get("version")) {
		return f
	}
	if f.dialect != usher && f.dialect != fence && f.doc != nil && !f.doc.IsStrict() {
		f.report(policy.Warning, &node{Pos: root.Pos, End: root.Pos},
			"usher reads this file, but %s rejects comments and trailing commas; remove them", f.dialect)
	}
	f.keys = f.dialectKeys()
	f.object(root, "")
	if f.isFull() {
		f.report(Error, &node{Pos: root.Pos, End: root.Pos}, "%s", tooManyRules())
	}
	f.layer, _ = policy.AddDirs(f.layer, f.root, f.added...)
	return f
}

func (f *file) isFull() bool { return len(f.layer.Rules)+len(f.added) > policy.MaxRules }

func tooManyRules() string {
	return fmt.Sprintf("the settings hold more rules than the limit of %d; name directories in place of their files", policy.MaxRules)
}

// object reads the members of n. The prefix is its path, with a final dot.
func (f *file) object(n *node, prefix string) {
	seen := make(map[string]*node)
	for _, value := range n.Items {
		path := prefix + value.Key.Text
		leaf := slices.IndexFunc(f.keys, func(k key) bool { return k.path == path })
		section := leaf < 0 && f.isSection(path)
		if leaf < 0 && !section || strings.Contains(value.Key.Text, ".") {
			f.unknown(prefix, value)
			continue
		}
		if first := seen[path]; first != nil {
			f.report(Error, value.Key, "%q appears twice, first on line %d; join the two", path, first.Key.Pos.Line)
			continue
		}
		seen[path] = value
		switch {
		case value.Kind == jsonfile.Null && f.dialect != usher:
		case section:
			f.key = key{path: path, restricts: holdsRestriction(value)}
			if f.is(jsonfile.Object, value) {
				f.object(value, path+".")
			}
		default:
			f.key = f.keys[leaf]
			f.key.read(value)
		}
	}
}

func (f *file) isSection(path string) bool {
	path += "."
	return slices.ContainsFunc(f.keys, func(k key) bool { return strings.HasPrefix(k.path, path) })
}

// is reports whether n is of a kind, and complains if it is not.
func (f *file) is(want jsonfile.Kind, n *node) bool {
	switch {
	case n.Kind == want:
		return true
	case want == jsonfile.Array && n.Kind == jsonfile.String:
		f.mistake(n, "%s must be a list; write [%.80q]", f.key.path, n.Text)
	case n.Key == nil:
		f.mistake(n, "each entry of %s must be %s, not %s", f.key.path, want, n.Kind)
	default:
		f.mistake(n, "%s must be %s, not %s", f.key.path, want, n.Kind)
	}
	return false
}

// list returns the reader of a list.
func (f *file) list(each func(*node)) func(*node) {
	return func(n *node) {
		if f.is(jsonfile.Array, n) {
			for _, item := range n.Items {
				if !f.isFull() { // parse reports that
					each(item)
				}
			}
		}
	}
}

// texts returns the reader of a list of strings.
func (f *file) texts(each func(*node)) func(*node) {
	return f.list(func(n *node) {
		if f.is(jsonfile.String, n) {
			each(n)
		}
	})
}

// when returns the reader of a switch that acts in one of its two positions.
func (f *file) when(value string, act func(*node)) func(*node) {
	return func(n *node) {
		if f.is(jsonfile.Bool, n) && n.Text == value {
			act(n)
		}
	}
}

// oneOf reports whether n is one of the choices, and complains if it is not.
func (f *file) oneOf(n *node, choices ...string) bool {
	if !f.is(jsonfile.String, n) {
		return false
	}
	if !slices.Contains(choices, n.Text) {
		f.mistake(n, "%.80q is not a value of %s; write one of: %s", n.Text, f.key.path, strings.Join(choices, ", "))
		return false
	}
	return true
}

// add appends a rule that comes from n.
func (f *file) add(n *node, r policy.Rule) {
	r.Source, r.Imported = n.Pos.String(), f.dialect != usher
	r.Optional = r.Imported && r.Kind.IsPath() && r.Kind.IsGrant() && f.root != "" && policy.Within(r.Target, f.root)
	f.layer.Rules = append(f.layer.Rules, r)
}

// skip records that n has no effect, and warns of it.
func (f *file) skip(n *node, kind policy.Kind, reason string) {
	f.add(n, policy.Rule{Kind: kind, Target: n.Text}.Ignore(reason))
	if kind == policy.Hide || kind == policy.Protect || kind == policy.DenyHost || kind == policy.DenyEnv {
		f.warnAs(policy.Grave, n, "%.80q has no effect: %s", n.Text, reason)
	} else {
		f.report(policy.Warning, n, "%.80q has no effect: %s", n.Text, reason)
	}
}

// reject records an entry that is not valid.
func (f *file) reject(n *node, kind policy.Kind, err error) {
	f.add(n, policy.Rule{Kind: kind, Target: n.Text}.Ignore(err.Error()))
	f.mistake(n, "%.400v", err)
}

// hosts returns the reader of a list of host patterns.
func (f *file) hosts(kind policy.Kind) func(*node) {
	return f.texts(func(n *node) {
		if host, err := policy.ParseHost(n.Text); err != nil {
			f.reject(n, kind, err)
		} else {
			f.add(n, policy.Rule{Kind: kind, Target: host.String()})
		}
	})
}

// variable adds the rule that passes or denies the variable that n names.
func (f *file) variable(n *node, r policy.Rule) {
	r.Target = n.Text
	err := policy.CheckEnvName(n.Text)
	if strings.Contains(n.Text, "=") {
		// The value may be a secret, so the message does not repeat it.
		err = errors.New(`write the name alone here; values belong under "set"`)
	}
	if err != nil {
		f.mistake(n, "%.400v", err)
		return
	}
	f.add(n, r)
}
