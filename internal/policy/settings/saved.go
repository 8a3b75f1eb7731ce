package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Scope says whom a saved grant is for: every workspace if User is set, else
// the seat if there is one, else the workspace.
type Scope struct {
	Workspace, Seat string
	User            bool
	// Exact refuses a directory that has a link in it, as its path was real when
	// the caller checked it.
	Exact bool
}

// A grantRecord holds what was saved for one scope. The user's grants are in
// the user's settings, and their record only says where each directory led.
type grantRecord struct {
	Version     int         `json:"version"`
	Workspace   string      `json:"workspace,omitempty"`
	Seat        string      `json:"seat,omitempty"`
	Directories []savedPath `json:"directories,omitempty"`
	Hosts       []string    `json:"hosts,omitempty"`
	ReadOnly    []savedPath `json:"readOnly,omitempty"`
	Ports       []string    `json:"ports,omitempty"`
	// Inheritance is what a new worktree took over, until a launch has said so.
	Inheritance *Inheritance `json:"inheritance,omitempty"`
}

func (s Scope) path(d dirs.Dirs) string {
	name := "user"
	switch {
	case s.User:
	case s.Seat != "":
		name = "seat." + dirs.Key(s.Seat)
	default:
		name = dirs.Key(s.Workspace)
	}
	return filepath.Join(d.State, "grants", name+".json")
}

func savedLayer(d dirs.Dirs, s Scope) (policy.Layer, error) {
	layer := policy.Layer{Origin: policy.User}
	var record grantRecord
	root, err := readState(s.path(d), &record)
	if err != nil {
		return layer, err
	}
	if root == nil && s.Seat == "" {
		start, err := inherit(d, s.Workspace)
		if err != nil || start == nil {
			return layer, err
		}
		record, root = start.grants, start.grantsTree
	}
	source := func(key string, i int) string {
		if list := root.Get(key); list != nil && i < len(list.Items) {
			return list.Items[i].Pos.String()
		}
		return root.Pos.String()
	}
	var inForce, dropped []policy.Rule
	for i, p := range record.Directories {
		if r := p.apply(policy.Rule{Source: source("directories", i)}, &layer); r.Active() {
			inForce = append(inForce, r)
		} else {
			dropped = append(dropped, r)
		}
	}
	// AddDirs keeps the first rule for a directory, which must not be a dropped one.
	layer, _ = policy.AddDirs(layer, "", append(inForce, dropped...)...)
	for i, host := range record.Hosts {
		layer.Add(policy.Host, source("hosts", i), host)
	}
	for i, p := range record.ReadOnly {
		r := p.apply(policy.Rule{Kind: policy.Read, Source: source("readOnly", i)}, &layer)
		layer.Rules = append(layer.Rules, r)
	}
	for i, port := range record.Ports {
		layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Port, Target: port, Source: source("ports", i), Saved: true})
	}
	return layer, nil
}

// Grant saves directories (kind Write or Read, by absolute path), hosts or ports.
// It returns the file that holds them, and those that were new: directories
// with their links followed, hosts normalised. A bad target changes nothing.
func Grant(d dirs.Dirs, s Scope, kind policy.Kind, targets []string) (file string, added []string, err error) {
	return change(d, s, kind, targets, (*grantRecord).grant, (*userEdit).grant)
}

// Revoke removes what Grant saved, and returns those targets that it found.
// A directory need no longer exist. Kind Write also removes one that is read-only.
func Revoke(d dirs.Dirs, s Scope, kind policy.Kind, targets []string) (file string, removed []string, err error) {
	return change(d, s, kind, targets, (*grantRecord).revoke, (*userEdit).revoke)
}

// change applies one edit for each target, to a record or to the user's settings.
func change(d dirs.Dirs, s Scope, kind policy.Kind, targets []string,
	inRecord func(*grantRecord, policy.Kind, savedPath) bool, inSettings func(*userEdit, policy.Kind, savedPath) (bool, error),
) (file string, changed []string, err error) {
	paths, err := checkTargets(s, kind, targets)
	if err != nil {
		return "", nil, err
	}
	if !s.User && s.Seat == "" {
		if err := settle(d, s.Workspace); err != nil {
			return "", nil, err
		}
	}
	err = locked(d, func() error {
		record := grantRecord{Version: stateVersion}
		if _, err := readState(s.path(d), &record); err != nil {
			return err
		}
		if s.User {
			file = userFile(d)
			changed, err = editUser(d, s, &record, kind, paths, inSettings)
			return err
		}
		file, record.Seat = s.path(d), s.Seat
		if s.Seat == "" {
			record.Workspace = s.Workspace
		}
		for _, p := range paths {
			if inRecord(&record, kind, p) {
				changed = append(changed, p.Target)
			}
		}
		switch {
		case len(changed) == 0:
			return nil
		case record.size() > policy.MaxRules:
			return errors.New(tooManyRules())
		}
		return writeState(file, record)
	})
	if err != nil {
		return "", nil, err
	}
	return file, changed, nil
}

// checkTargets returns the targets as they are saved. For a host or a port, both
// fields hold its normal spelling.
func checkTargets(s Scope, kind policy.Kind, targets []string) ([]savedPath, error) {
	if !s.User && s.Seat == "" && s.Workspace == "" {
		return nil, errors.New("there is no workspace to save the grant for")
	}
	var paths []savedPath
	for _, target := range targets {
		switch {
		case kind == policy.Host:
			host, err := policy.ParseHost(target)
			if err != nil {
				return nil, err
			}
			paths = append(paths, savedPath{Path: host.String(), Target: host.String()})
		case kind == policy.Port && !s.User:
			ports, err := policy.ParsePortTarget(target)
			if err != nil {
				return nil, err
			}
			paths = append(paths, savedPath{Path: ports.String(), Target: ports.String()})
		case kind != policy.Write && kind != policy.Read || !filepath.IsAbs(target):
			return nil, fmt.Errorf("cannot save %s %q: only hosts, absolute directories and a workspace's ports can be saved", kind, target)
		default:
			p := savePath(filepath.Clean(target))
			if s.Exact && p.Target != p.Path {
				return nil, fmt.Errorf("%q now leads to %q; nothing was saved", p.Path, p.Target)
			}
			if !utf8.ValidString(p.Path) || !utf8.ValidString(p.Target) {
				return nil, fmt.Errorf("cannot save %q, as its name is not UTF-8; grant it with --add-dir or --no-save", p.Target)
			}
			paths = append(paths, p)
		}
	}
	return paths, nil
}

func (g *grantRecord) size() int {
	return len(g.Directories) + len(g.ReadOnly) + len(g.Hosts) + len(g.Ports)
}

// names returns the list of a kind that is no path, and else nil.
func (g *grantRecord) names(kind policy.Kind) *[]string {
	return map[policy.Kind]*[]string{policy.Host: &g.Hosts, policy.Port: &g.Ports}[kind]
}

func (g *grantRecord) grant(kind policy.Kind, p savedPath) bool {
	if names := g.names(kind); names != nil {
		isNew := !slices.Contains(*names, p.Target)
		if isNew {
			*names = append(*names, p.Target)
		}
		return isNew
	}
	list := &g.Directories
	if kind == policy.Read {
		list = &g.ReadOnly
	}
	if slices.ContainsFunc(*list, func(old savedPath) bool {
		return old.Target == p.Target && realPath(old.Path) == p.Target && !old.Inherited
	}) {
		return false
	}
	// Granting a path again replaces the target that it no longer leads to.
	g.revoke(kind, p)
	*list = append(*list, p)
	return true
}

func (g *grantRecord) revoke(kind policy.Kind, p savedPath) bool {
	before := g.size()
	if names := g.names(kind); names != nil {
		*names = slices.DeleteFunc(*names, func(name string) bool { return name == p.Target })
	} else {
		g.Directories, g.ReadOnly = slices.DeleteFunc(g.Directories, p.overlaps), slices.DeleteFunc(g.ReadOnly, p.overlaps)
	}
	return g.size() < before
}

// overlaps reports whether two paths are one directory, by either name.
func (p savedPath) overlaps(q savedPath) bool {
	return p.Path == q.Path || p.Target == q.Target || p.Path == q.Target || p.Target == q.Path
}
