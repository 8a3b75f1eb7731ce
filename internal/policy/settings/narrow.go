package settings

import (
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// An import grants no more than its own tool would. What is taken back here is
// taken after trust has been checked, so it changes no file's digest.

// A lock is a key of Claude Code's that voids a kind of grant in its other files.
type lock struct {
	kinds       []policy.Kind
	projectOnly bool
	reason      string
}

func (f *file) lockKeys() []key {
	locking := func(name string, counts, projectOnly bool, kinds ...policy.Kind) key {
		return key{path: name, read: f.when("true", func(n *node) {
			if counts {
				f.locks = append(f.locks, lock{kinds, projectOnly, name + " voids it (" + n.Key.Pos.String() + ")"})
			} else {
				f.ignoreKey(n, "it does not count in this file")
			}
		})}
	}
	managed := f.place == inManaged
	return []key{
		locking("sandbox.network.allowManagedDomainsOnly", managed, false, policy.Host),
		locking("sandbox.filesystem.allowManagedReadPathsOnly", managed, false, policy.Read),
		locking("sandbox.network.strictAllowlist", f.layer.Origin == policy.User, true, policy.Host),
		locking("permissions.blockReadsOutsideWorkingDirectories", true, true, policy.Read, policy.Write),
	}
}

func applyLocks(files []*file) {
	for _, holder := range files {
		for _, l := range holder.locks {
			for _, f := range files {
				if f.dialect != claude || f.place == inManaged || l.projectOnly && f.layer.Origin != policy.Project {
					continue
				}
				for i, r := range f.layer.Rules {
					if r.Active() && slices.Contains(l.kinds, r.Kind) {
						f.layer.Rules[i] = r.Ignore(l.reason)
						f.layer.Warn(r.Source, "%s is not granted: %s", r.Target, l.reason)
					}
				}
			}
		}
	}
}

// claudeOwn is what Claude Code obeys or runs from its directory. Its sandbox
// keeps that read-only under any grant.
var claudeOwn = []string{
	localName, "CLAUDE.md", "agents", "commands", "hooks", "output-styles", "plugins", "rules", "scripts", "session-env", "shell-snapshots", "skills",
}

// narrow takes back what a grant gives under usher and not in its own tool.
func (f *file) narrow(claudeDir string) {
	if f.dialect == usher {
		return
	}
	opensClaude := ""
	for i, r := range f.layer.Rules {
		if !r.Active() || r.Kind != policy.Write && r.Kind != policy.Read {
			continue
		}
		dir := r.Target
		if r.Glob {
			dir, _ = policy.SplitGlob(r.Target)
		}
		switch {
		case realPath(dir) == realPath(policy.TempDir):
			f.layer.Rules[i] = r.Ignore("the sandbox has a writable /tmp of its own, without the machine's sockets; to share the real one, pass --add-dir /tmp")
		case f.dialect == claude && r.Kind == policy.Write && (policy.Within(claudeDir, dir) || policy.Within(dir, claudeDir)):
			opensClaude = r.Source
		}
	}
	for _, name := range claudeOwn {
		if path := filepath.Join(claudeDir, name); opensClaude != "" && survey.Exists(path) {
			f.layer.Rules = append(f.layer.Rules, policy.Rule{
				Kind: policy.Protect, Target: path, Source: opensClaude, Imported: true, Detail: "Claude Code keeps it read-only under this grant",
			})
		}
	}
}

// isMoot reports whether an imported grant asks for no more than the workspace
// and the private /tmp give anyway.
func (f *file) isMoot(r policy.Rule) bool {
	if !r.Imported || r.Glob || r.Kind != policy.Write && r.Kind != policy.Read {
		return false
	}
	target := realPath(r.Target)
	return policy.Within(target, f.root) || target == realPath(policy.TempDir)
}
