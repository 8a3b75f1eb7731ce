package environment

import (
	"reflect"
	"slices"

	"github.com/usher/usher/internal/policy"
)

// A Located environment is one with its baseline, and its links followed.
type Located struct {
	*Environment
	Paths Paths
}

// Narrows reports whether l allows nothing that wide does not.
func (l Located) Narrows(wide Located) bool {
	remote, push := l.remote()
	wideRemote, widePush := wide.remote()
	return l.confinedAs(wide) && l.filesWithin(wide) && l.networkWithin(wide) &&
		reflect.DeepEqual(l.Provider, wide.Provider) && l.Paths.KeyFile == wide.Paths.KeyFile &&
		(l.Paths.Repository == "" || l.Paths.Repository == wide.Paths.Repository) &&
		subset(remote, wideRemote) && subset(push, widePush) && subset(l.Secrets, wide.Secrets) &&
		all(l.MCP, func(s Server) bool { return slices.ContainsFunc(wide.MCP, s.sameEntry) })
}

func (l Located) confinedAs(wide Located) bool {
	c, err := l.Confinement()
	w, wideErr := wide.Confinement()
	return err == nil && wideErr == nil && c.Confined && c.Backend == w.Backend &&
		(c.Floor || !w.Floor) && (c.Access == ModeReadOnly || w.Access != ModeReadOnly)
}

func (l Located) filesWithin(wide Located) bool {
	p, w := l.Paths, wide.Paths
	if l.Workspace.Path != wide.Workspace.Path || l.Workspace.Path != "" && p.Workspace != w.Workspace {
		return false
	}
	// A read path inside a writable one takes write access away, so it must stay.
	stillReadOnly := func(read string) bool {
		return slices.Contains(p.Read, read) || !withinAny(read, p.Write) && !policy.Within(read, p.Workspace)
	}
	wasWritable := func(write string) bool {
		return withinAny(write, w.Write) && (!withinAny(write, w.Read) || slices.Contains(w.Write, write))
	}
	wasReadable := func(read string) bool { return withinAny(read, w.Read) || withinAny(read, w.Write) }
	return all(w.Read, stillReadOnly) && all(p.Write, wasWritable) && all(p.Read, wasReadable) && subset(p.Seed, w.Seed) && subset(p.Skills, w.Skills)
}

func (l Located) networkWithin(wide Located) bool {
	n, w := l.Sandbox.Network, wide.Sandbox.Network
	allowed := parseHosts(w.hosts())
	return subset(n.AllowRegistries, w.AllowRegistries) && all(parseHosts(n.hosts()), func(host policy.HostPattern) bool { return covers(allowed, host) })
}

// sameEntry ignores a remote server's name, to which no grant is tied.
func (s Server) sameEntry(other Server) bool {
	if s.Remote() {
		s.Name = other.Name
	}
	return (&Environment{MCP: []Server{s}}).Equal(&Environment{MCP: []Server{other}})
}

func withinAny(path string, roots []string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return policy.Within(path, root) })
}

func subset(items, of []string) bool {
	return all(items, func(item string) bool { return slices.Contains(of, item) })
}

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}
