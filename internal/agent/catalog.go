package agent

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent/description"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Catalog holds every agent that a sandbox can be set up for: those with an
// adapter in code, which Lookup also finds, and those that a file describes.
type Catalog struct {
	own    []*description.Agent // the user's
	broken map[string]error     // the user's files that could not be read, by name
	dir    string
	dirs   dirs.Dirs
}

// ReadCatalog reads the user's agent files.
func ReadCatalog(d dirs.Dirs) *Catalog {
	c := &Catalog{dirs: d, dir: description.Dir(d.Config), broken: make(map[string]error)}
	for _, name := range description.UserNames(c.dir) {
		a, err := description.Load(c.dir, name)
		switch {
		case slices.Contains(Names(), name):
			c.broken[name] = fmt.Errorf("%s: %s is built in and cannot be replaced; rename the file", filepath.Join(c.dir, name+".json"), name)
		case err != nil:
			c.broken[name] = err
		default:
			c.own = append(c.own, a)
		}
	}
	return c
}

// Lookup returns the agent of that name.
func (c *Catalog) Lookup(name string) (*Adapter, error) {
	a, err := c.described(name, func(a *description.Agent) bool { return a.Name == name })
	if a != nil || err != nil {
		return a, err
	}
	if a, err := Lookup(name); err == nil {
		return a, nil
	}
	names := slices.Concat(Names(), description.BuiltinNames(), description.UserNames(c.dir))
	return nil, fmt.Errorf("%q is not an agent that usher knows; choose one of %s, or describe it in %s",
		name, strings.Join(names, ", "), filepath.Join(c.dir, "NAME.json"))
}

// Recognise returns the agent that a command starts, by its program's name, or nil.
func (c *Catalog) Recognise(argv []string) (*Adapter, error) {
	if a := Recognise(argv); a != nil || len(argv) == 0 {
		return a, nil
	}
	program := filepath.Base(argv[0])
	return c.described(program, func(a *description.Agent) bool { return a.Starts(program) })
}

// described returns the user's agent that matches, or else usher's of that name.
func (c *Catalog) described(name string, match func(*description.Agent) bool) (*Adapter, error) {
	if i := slices.IndexFunc(c.own, match); i >= 0 {
		return describedAdapter(c.own[i]), nil
	}
	if err := c.broken[name]; err != nil || !slices.Contains(description.BuiltinNames(), name) {
		return nil, err
	}
	a, err := description.Builtin(name)
	if err != nil {
		return nil, err
	}
	return describedAdapter(a), nil
}

// Protect adds rules for what the user's agents would run from these writable
// roots, whichever program the sandbox is for. It names the files that are broken.
func (c *Catalog) Protect(layer *policy.Layer, roots []string) {
	for _, a := range c.own {
		for _, file := range a.Copy { // it may be a link into a workspace of dotfiles
			for _, path := range file.Paths {
				if path = c.dirs.Expand(path); survey.Exists(path) {
					layer.Add(policy.Protect, "agent "+a.Name, path)
				}
			}
		}
		for _, root := range roots {
			for _, name := range a.Protect {
				layer.Hold(policy.Hold, "agent "+a.Name, filepath.Join(root, name))
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.broken)) {
		layer.Warn("agent "+name, "%v", c.broken[name])
	}
}
