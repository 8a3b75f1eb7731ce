package settings

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

// A linked worktree is new until it has a record of saved grants. Until then
// it is read as a copy of the main worktree; its first launch, or the first
// change to its grants or trust, writes that copy down.

// An Inheritance says what a new worktree started from.
type Inheritance struct {
	Main string   `json:"main"`
	What []string `json:"what,omitempty"`
}

// A start is the records of a new worktree.
type start struct {
	grants     grantRecord
	grantsTree *node // of the main worktree's record, as the source of its rules
	trust      trustRecord
}

// inherit returns nil for a workspace that is not a new worktree.
func inherit(d dirs.Dirs, workspace string) (*start, error) {
	if survey.Exists(Scope{Workspace: workspace}.path(d)) {
		return nil, nil
	}
	main := git.MainWorkspace(d, workspace)
	if main == "" {
		return nil, nil
	}
	var old grantRecord
	tree, err := readState(Scope{Workspace: main}.path(d), &old)
	if err != nil {
		return nil, err
	}
	taken := &Inheritance{Main: main}
	s := &start{grants: grantRecord{Version: stateVersion, Workspace: workspace, Hosts: old.Hosts, Inheritance: taken}}
	if tree != nil {
		s.grantsTree = &node{Pos: tree.Pos}
	}
	s.grants.Directories, s.grants.ReadOnly = inheritPaths(old.Directories, main), inheritPaths(old.ReadOnly, main)
	if !survey.Exists(trustPath(d, workspace)) {
		if s.trust, err = inheritTrust(d, main, workspace); err != nil {
			return nil, err
		}
	}
	for _, part := range []struct {
		name  string
		count int
	}{{"saved directories", len(s.grants.Directories) + len(s.grants.ReadOnly)}, {"saved hosts", len(s.grants.Hosts)}, {"trust of identical files", len(s.trust.Digests)}} {
		if part.count > 0 {
			taken.What = append(taken.What, part.name)
		}
	}
	return s, nil
}

// inheritPaths leaves out what would open the main worktree itself.
func inheritPaths(saved []savedPath, main string) (kept []savedPath) {
	for _, p := range saved {
		if !policy.Within(p.Target, main) && !policy.Within(main, p.Target) {
			p.Inherited = true
			kept = append(kept, p)
		}
	}
	return kept
}

// inheritTrust trusts each file of the worktree that the main one would trust.
func inheritTrust(d dirs.Dirs, main, workspace string) (trustRecord, error) {
	var old trustRecord
	if _, err := readState(trustPath(d, main), &old); err != nil || old.Workspace != main {
		return trustRecord{}, err
	}
	record, req := newTrustRecord(workspace), Request{Dirs: d}
	record.Inherited = true
	there := projectSources(main, inProject)
	for i, src := range projectSources(workspace, inProject) {
		raw, found, err := readIfThere(src.path)
		if err != nil || !found {
			continue // a launch reports it
		}
		own, asMain := req.parse(src, raw), req.parse(there[i], raw)
		if digest := asMain.digest(); digest == "" || digest != old.Digests[asMain.name()] {
			continue
		}
		record.Digests[own.name()] = own.digest()
		keys := make(map[string]string) // by the position in the file
		for _, r := range asMain.layer.Rules {
			if needsTrust(r) && r.Kind.IsPath() {
				keys[strings.TrimPrefix(r.Source, asMain.path)] = ruleKey(r)
			}
		}
		for _, r := range own.layer.Rules {
			if key, ok := keys[strings.TrimPrefix(r.Source, own.path)]; ok && needsTrust(r) {
				record.Paths[ruleKey(r)] = movePaths(old.Paths[key], main, workspace)
			}
		}
	}
	for _, name := range serverFiles {
		if file, _ := readServers(workspace, name); file.digest != "" && file.digest == old.Digests[file.key] {
			record.Digests[file.key] = file.digest
		}
	}
	return record, nil
}

// movePaths keeps the directories that the user approved, so "../docs" leads
// where it does from the main worktree. That worktree itself is never granted.
func movePaths(paths []savedPath, main, workspace string) (moved []savedPath) {
	for _, p := range paths {
		if policy.Within(p.Target, main) {
			own := filepath.Join(workspace, strings.TrimPrefix(p.Target, main))
			moved = append(moved, savedPath{Path: own, Target: own})
		} else if !policy.Within(main, p.Target) {
			moved = append(moved, p)
		}
	}
	return moved
}

// withholdSecrets keeps only the grants that a stranger's branch may have.
func (f *file) withholdSecrets() {
	const reason = "a worktree inherits no variable, socket or secret; to grant it here, run: usher trust"
	for i, r := range f.layer.Rules {
		harmless := r.Value != nil && r.Kind == policy.Env ||
			slices.Contains([]policy.Kind{policy.Write, policy.Read, policy.Device, policy.Host, policy.Port, Registry}, r.Kind)
		if needsTrust(r) && !harmless {
			r.Untrusted = true
			f.layer.Rules[i] = r.Ignore(reason)
			f.layer.WarnAs(policy.Action, r.Source, "%s is not granted: %s", r.Target, reason)
		}
	}
}

// readTrust returns a workspace's record, which is empty if it has none.
func readTrust(d dirs.Dirs, workspace string) (record trustRecord, err error) {
	if tree, err := readState(trustPath(d, workspace), &record); tree != nil || err != nil {
		return record, err
	}
	s, err := inherit(d, workspace)
	if s != nil {
		record = s.trust
	}
	return record, err
}

// settle writes down what a new worktree starts from.
func settle(d dirs.Dirs, workspace string) error {
	if s, err := inherit(d, workspace); s == nil {
		return err
	}
	return locked(d, func() error {
		s, err := inherit(d, workspace)
		if s == nil {
			return err
		}
		if len(s.trust.Digests) > 0 {
			if err := writeState(trustPath(d, workspace), s.trust); err != nil {
				return err
			}
		}
		return writeState(Scope{Workspace: workspace}.path(d), s.grants)
	})
}

// Inherit returns what a worktree has taken over, to its first launch only.
func Inherit(d dirs.Dirs, workspace string) (taken *Inheritance, err error) {
	if err := settle(d, workspace); err != nil {
		return nil, err
	}
	path := Scope{Workspace: workspace}.path(d)
	var record grantRecord
	if _, err := readState(path, &record); record.Inheritance == nil {
		return nil, err
	}
	err = locked(d, func() error {
		var record grantRecord
		if _, err := readState(path, &record); record.Inheritance == nil {
			return err
		}
		taken, record.Inheritance = record.Inheritance, nil
		return writeState(path, record)
	})
	return taken, err
}
