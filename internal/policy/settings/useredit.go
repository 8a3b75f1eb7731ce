package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// A userEdit is the user's settings while grants are added to them or removed.
type userEdit struct {
	dirs   dirs.Dirs
	doc    *jsonfile.Document
	record *grantRecord
}

// editUser edits the user's settings for each target, and returns those that
// made a difference. Only a file that is right before and after is replaced.
func editUser(d dirs.Dirs, s Scope, record *grantRecord, kind policy.Kind, targets []savedPath, edit func(*userEdit, policy.Kind, savedPath) (bool, error)) ([]string, error) {
	src := source{userFile(d), inUser, usher, s.Workspace}
	raw, found, err := readIfThere(src.path)
	if err != nil {
		return nil, err
	}
	if !found {
		raw = []byte("{\n  \"version\": 1\n}\n")
	}
	f := (Request{Dirs: d}).parse(src, raw)
	if err := f.err(); err != nil {
		return nil, fmt.Errorf("%w\nnothing was saved; correct the file first", err)
	}
	e, before := &userEdit{d, f.doc, record}, slices.Clone(record.Directories)
	var changed []string
	for _, p := range targets {
		did, err := edit(e, kind, p)
		if err != nil {
			return nil, err
		}
		if did {
			changed = append(changed, p.Target)
		}
	}
	if len(changed) == 0 {
		return nil, nil
	}
	if err := (Request{Dirs: d}).parse(src, e.doc.Bytes()).err(); err != nil {
		return nil, fmt.Errorf("nothing was saved, as the settings could not be read afterwards: %w", err)
	}
	// Whenever usher may be killed, the record covers each listed directory:
	// entries are added to it before the settings change, and removed after.
	kept := record.Directories
	both := slices.Concat(kept, slices.DeleteFunc(slices.Clone(before), func(p savedPath) bool { return slices.Contains(kept, p) }))
	if len(both) > len(before) {
		if err := writeState(s.path(d), grantRecord{Version: stateVersion, Directories: both}); err != nil {
			return nil, err
		}
	}
	if err := replace(src.path, e.doc.Bytes()); err != nil {
		return nil, err
	}
	if len(both) > len(kept) {
		_ = writeState(s.path(d), record) // the record alone grants nothing
	}
	return changed, nil
}

func (e *userEdit) grant(kind policy.Kind, p savedPath) (bool, error) {
	key := map[policy.Kind]string{policy.Host: hostsKey, policy.Write: directoriesKey, policy.Read: allowReadKey}[kind]
	if list, i := e.find(kind, p); list != nil && (kind == policy.Host || e.holds(list.Items[i], p)) {
		return false, nil
	}
	// An entry that now leads elsewhere makes way for the new one.
	_, err := e.revoke(kind, p)
	if err != nil {
		return false, err
	}
	if kind.IsPath() {
		e.record.grant(policy.Write, p) // the record only says where it led
	}
	e.doc, err = e.doc.Append(strings.Split(key, "."), p.Target)
	return true, err
}

// holds reports whether an entry grants p's target today.
func (e *userEdit) holds(entry *node, p savedPath) bool {
	listed := e.dirs.Abs(entry.Text, "")
	if i := slices.IndexFunc(e.record.Directories, func(old savedPath) bool { return old.Target == listed }); i >= 0 {
		return listed == p.Target && realPath(e.record.Directories[i].Path) == p.Target
	}
	return realPath(listed) == p.Target
}

func (e *userEdit) revoke(kind policy.Kind, p savedPath) (removed bool, err error) {
	for list, i := e.find(kind, p); list != nil; list, i = e.find(kind, p) {
		if e.doc, err = e.doc.Remove(list, i); err != nil {
			return false, err
		}
		removed = true
	}
	if kind == policy.Write {
		var alsoRead bool
		alsoRead, err = e.revoke(policy.Read, p)
		removed = removed || alsoRead
	}
	if removed {
		e.record.revoke(kind, p)
	}
	return removed, err
}

// find returns the list, and the place in it, of an entry that names the target.
func (e *userEdit) find(kind policy.Kind, p savedPath) (*node, int) {
	keys, names := []string{hostsKey}, func(entry *node) bool {
		host, err := policy.ParseHost(entry.Text)
		return err == nil && host.String() == p.Target
	}
	if kind.IsPath() {
		keys = []string{directoriesKey, allowWriteKey}
		if kind == policy.Read {
			keys = []string{allowReadKey}
		}
		names = func(entry *node) bool {
			// A relative entry is about every workspace, not this directory.
			listed := e.dirs.Abs(entry.Text, "")
			return strings.HasPrefix(listed, "/") && (p.overlaps(savePath(listed)) ||
				slices.ContainsFunc(e.record.Directories, func(old savedPath) bool { return old.Target == listed && p.overlaps(old) }))
		}
	}
	for _, key := range keys {
		if list := e.doc.Root.Get(strings.Split(key, ".")...); list != nil {
			if i := slices.IndexFunc(list.Items, names); i >= 0 {
				return list, i
			}
		}
	}
	return nil, 0
}

// restoreUserPaths ties the directories that Grant wrote into the user's
// settings to where they led then.
func restoreUserPaths(d dirs.Dirs, layer *policy.Layer) error {
	isDir := func(r policy.Rule) bool {
		return (r.Kind == policy.Write || r.Kind == policy.Read) && r.Active() && !r.Glob
	}
	if !slices.ContainsFunc(layer.Rules, isDir) {
		return nil
	}
	var record grantRecord
	if _, err := readState(Scope{User: true}.path(d), &record); err != nil {
		return err
	}
	paths := make(map[string]savedPath)
	for _, p := range slices.Backward(record.Directories) {
		paths[p.Target] = p
	}
	for i, r := range layer.Rules {
		if p, ok := paths[r.Target]; ok && isDir(r) {
			layer.Rules[i] = p.apply(r, layer)
		}
	}
	return nil
}
