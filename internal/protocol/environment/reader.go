package environment

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxProblems bounds the errors, and the warnings, of one declaration.
const maxProblems = 100

// A report gathers what is wrong, so that reading can go on.
type report struct {
	stored, yaml     bool
	errors, warnings Problems
}

// A field is a place in the document. Its value is nil if it was left out, and
// each method then returns the zero value.
type field struct {
	*report
	path  string
	at    jsonfile.Position
	value *jsonfile.Node
}

func (f field) add(to *Problems, format string, args ...any) {
	if len(*to) < maxProblems {
		*to = append(*to, Problem{f.at, f.path, fmt.Sprintf(format, args...)})
	}
}

func (f field) fail(format string, args ...any) { f.add(&f.errors, format, args...) }
func (f field) warn(format string, args ...any) { f.add(&f.warnings, format, args...) }

// unsupported refuses a new declaration. A stored one has to go on working, so
// it gets a warning, where that leaves the seat with no more than it asked for.
func (f field) unsupported(refusal, warning string) {
	if f.stored {
		f.warn("%s", warning)
	} else {
		f.fail("%s", refusal)
	}
}

func (f field) is(kind jsonfile.Kind) bool {
	if f.value != nil && f.value.Kind != kind {
		f.fail("expected %s, found %s", kind, f.value.Kind)
	}
	return f.value != nil && f.value.Kind == kind
}

func (f field) child(key string, at jsonfile.Position, value *jsonfile.Node) field {
	if !isWord(key, "_-") || len(key) > 64 {
		key = quote(key)
	}
	return field{f.report, strings.TrimPrefix(f.path+"."+key, "."), at, value}
}

func (f field) get(key string) field {
	if value := f.value.Get(key); value != nil {
		return f.child(key, value.Pos, value)
	}
	return f.child(key, f.at, nil)
}

// members returns an object's members, and fails any key that is repeated.
func (f field) members() (members []*jsonfile.Node, ok bool) {
	if !f.is(jsonfile.Object) {
		return nil, false
	}
	seen := make(map[string]bool)
	for _, m := range f.value.Items {
		if seen[m.Key.Text] {
			f.child(m.Key.Text, m.Key.Pos, nil).fail("this key is given twice; keep one")
		}
		seen[m.Key.Text] = true
	}
	return f.value.Items, true
}

// object checks an object's keys, and returns the unknown ones that may stay.
func (f field) object(keys ...string) Unknown {
	members, ok := f.members()
	if !ok {
		return nil
	}
	unknown := Unknown{}
	for _, m := range members {
		if slices.Contains(keys, m.Key.Text) {
			continue
		}
		key := f.child(m.Key.Text, m.Key.Pos, m)
		refusal := "unknown key; the keys here are " + strings.Join(keys, ", ")
		switch meant := jsonfile.Nearest(m.Key.Text, keys); {
		case meant != "":
			key.fail("unknown key; did you mean %q?", meant)
		case f.path == "" || f.path == "provider" || f.path == "repository":
			key.fail("%s", refusal)
		case key.path == "sandbox.allow":
			key.unsupported(`usher has no tool allowances; for a jailed seat with all its tools, set mode to "workspace" and leave out trust`,
				"usher has no tool allowances, so this has no effect")
		default:
			key.unsupported(refusal, "usher does not know this key, so it has no effect")
		}
		unknown[m.Key.Text] = appendJSON(nil, m)
	}
	return unknown
}

func (f field) items() []field {
	if !f.is(jsonfile.Array) {
		return nil
	}
	if len(f.value.Items) > policy.MaxRules {
		f.fail("it has %d entries and the limit is %d", len(f.value.Items), policy.MaxRules)
		return nil
	}
	items := make([]field, len(f.value.Items))
	for i, item := range f.value.Items {
		items[i] = field{f.report, fmt.Sprintf("%s[%d]", f.path, i), item.Pos, item}
	}
	return items
}

// text reads a string. YAML's unquoted 8080 or true is taken as it was typed.
func (f field) text() (string, bool) {
	if f.value != nil && f.yaml && (f.value.Kind == jsonfile.Number || f.value.Kind == jsonfile.Bool) || f.is(jsonfile.String) {
		return f.value.Text, true
	}
	return "", false
}

// word reads a string that is not blank and that passes the check, if any.
func (f field) word(check func(string) error) string {
	s, ok := f.text()
	if ok && blank(s) {
		f.fail("it is empty; give a value or leave it out")
	} else if ok && check != nil {
		if err := check(s); err != nil {
			f.fail("%v", err)
		}
	}
	return s
}

func (f field) words(check func(string) error) []string {
	return list(f, func(item field) string { return item.word(check) })
}

func (f field) texts() []string {
	return list(f, func(item field) string {
		s, _ := item.text()
		return s
	})
}

// list reads each item, and keeps an empty list apart from a missing one.
func list[T any](f field, read func(field) T) []T {
	items := f.items()
	if items == nil {
		return nil
	}
	out := make([]T, len(items))
	for i, item := range items {
		out[i] = read(item)
	}
	return out
}

func (f field) pairs() map[string]string {
	members, ok := f.members()
	if !ok {
		return nil
	}
	pairs := make(map[string]string)
	for _, m := range members {
		pairs[m.Key.Text], _ = f.child(m.Key.Text, m.Pos, m).text()
	}
	return pairs
}
