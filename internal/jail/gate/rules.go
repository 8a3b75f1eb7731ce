// Package gate decides by name each call that writes one, at the moment of the
// call. Landlock refuses such calls outright. Seccomp brings them to threads of
// the supervisor, which resolve the path by descriptor, check it, and make the
// call themselves. A call that is let go on meets Landlock, so a path that is
// swapped after the check gains nothing.
package gate

import (
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/usher/usher/internal/jail"
)

// A node is a place in the tree of all rules' paths.
type node struct {
	exact, anyCase map[string]*node
	wild           []wildcard
	deep           *node // after "**"
	loops          bool  // it is itself a "**", and matches any further part
	ends           []end
	excepts        []int // the rules that leave this path out
}

type wildcard struct {
	pattern string
	next    *node
}

type end struct {
	rule   int
	action jail.Action
}

func compile(rules []jail.NameRule) *node {
	root := new(node)
	for i, r := range rules {
		n := root.add(r.Path, r.Pattern, r.AnyCase)
		n.ends = append(n.ends, end{i, r.Action})
		for _, except := range r.Except {
			n := root.add(except, true, false)
			n.excepts = append(n.excepts, i)
		}
	}
	return root
}

func (n *node) add(at string, pattern, anyCase bool) *node {
	for part := range strings.SplitSeq(at, "/") {
		switch {
		case part == "":
		case pattern && part == "**":
			if n.deep == nil {
				n.deep = &node{loops: true}
			}
			n = n.deep
		case pattern && strings.ContainsAny(part, `*?[\`):
			i := slices.IndexFunc(n.wild, func(w wildcard) bool { return w.pattern == part })
			if i < 0 {
				i, n.wild = len(n.wild), append(n.wild, wildcard{part, new(node)})
			}
			n = n.wild[i].next
		case anyCase:
			n = child(&n.anyCase, fold(part))
		default:
			n = child(&n.exact, part)
		}
	}
	return n
}

func child(children *map[string]*node, name string) *node {
	if *children == nil {
		*children = make(map[string]*node)
	}
	if (*children)[name] == nil {
		(*children)[name] = new(node)
	}
	return (*children)[name]
}

// fold goes through upper case, where "ſ" and "s" meet.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// leadsOn reports whether a rule can match below the node.
func (n *node) leadsOn() bool {
	return n.loops || n.deep != nil || len(n.exact)+len(n.anyCase)+len(n.wild) > 0
}

// A verdict is what the rules say of one path.
type verdict struct {
	action jail.Action // Allow, Hold, Lock, Protect or Hide
	root   string      // the path that a Hold rule matched
	own    bool        // in a directory of the sandbox's own
	ruled  bool        // a rule denies it, as opposed to none granting it
	// These concern the entry itself, and not what is below it.
	pinned, onlyDirectory, index bool
	// open holds the rules' paths as far as they have matched.
	open []*node
}

func (n *node) match(at string) verdict {
	v := verdict{action: jail.Protect, open: enter(make([]*node, 0, 8), n)}
	v.settle("/")
	spare := make([]*node, 0, 8)
	for start := 1; start < len(at); {
		stop := start + strings.IndexByte(at[start:], '/')
		if stop < start {
			stop = len(at)
		}
		v.open, spare = step(spare[:0], v.open, at[start:stop]), v.open
		v.settle(at[:stop])
		start = stop + 1
	}
	return v
}

func enter(open []*node, n *node) []*node {
	for ; n != nil && !slices.Contains(open, n); n = n.deep {
		open = append(open, n)
	}
	return open
}

func step(next, open []*node, name string) []*node {
	records := name == ".git" // a branch may be called anything
	for _, n := range open {
		next = enter(next, n.exact[name])
		if n.anyCase != nil {
			next = enter(next, n.anyCase[fold(name)])
		}
		if n.loops && !records {
			next = enter(next, n)
		}
		for _, w := range n.wild {
			matches, _ := path.Match(w.pattern, name) // usher has checked the pattern
			if matches && !records {
				next = enter(next, w.next)
			}
		}
	}
	return next
}

// settle applies the rules that end at a path to the verdict on its parent.
func (v *verdict) settle(at string) {
	var actions uint
	for _, n := range v.open {
		for _, e := range n.ends {
			if !slices.ContainsFunc(v.open, func(other *node) bool { return slices.Contains(other.excepts, e.rule) }) {
				actions |= 1 << e.action
			}
		}
	}
	has := func(a jail.Action) bool { return actions&(1<<a) != 0 }
	if has(jail.Absent) {
		v.action, v.own, v.ruled = jail.Hide, false, false
	}
	if has(jail.Own) {
		v.action, v.own, v.ruled = jail.Allow, true, false
	}
	if has(jail.Show) && (v.own || v.action == jail.Hide) {
		v.action, v.own, v.ruled = jail.Protect, false, false
	}
	if v.action == jail.Allow && !v.own && has(jail.Hold) {
		v.action, v.root, v.ruled = jail.Hold, at, true
	}
	if v.action == jail.Allow && !v.own && has(jail.Lock) {
		v.action, v.root, v.ruled = jail.Lock, at, true
	}
	if has(jail.Allow) {
		v.action, v.own, v.ruled = jail.Allow, false, false
	}
	if has(jail.Protect) && !v.own && v.action != jail.Hide {
		v.action, v.ruled = jail.Protect, true
	}
	if has(jail.Hide) && !v.own {
		v.action, v.ruled = jail.Hide, true
	}
	v.pinned, v.onlyDirectory, v.index = has(jail.Pin), has(jail.OnlyDirectory), has(jail.Index)
}

// onTheWay reports whether a rule's path leads through this very name. A link
// there would take the rule's files elsewhere.
func (v *verdict) onTheWay() bool {
	return v.pinned || slices.ContainsFunc(v.open, func(n *node) bool { return !n.loops && n.leadsOn() })
}

// shows reports whether a hidden directory is there, and empty, as under mounts.
func (v *verdict) shows() bool { return v.ruled || v.onTheWay() }

// unreadable returns the error for what is hidden. Under mounts, what no rule
// grants is not there.
func (v *verdict) unreadable() error {
	if v.ruled {
		return syscall.EACCES
	}
	return syscall.ENOENT
}

// within reports whether each rule that can match below v can below other too.
// If that holds both ways, a directory can move between the two, and no check
// that is under way for a path in it becomes wrong.
func (v *verdict) within(other *verdict) bool {
	return v.own == other.own && !slices.ContainsFunc(v.open, func(n *node) bool { return n.leadsOn() && !slices.Contains(other.open, n) })
}

// Hider returns a test of whether the rules hide a path.
func Hider(rules []jail.NameRule) func(at string) bool {
	tree := sync.OnceValue(func() *node { return compile(rules) })
	return func(at string) bool { return tree().match(at).action == jail.Hide }
}
