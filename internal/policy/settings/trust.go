package settings

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A trustRecord is the user's acceptance of one project's grants.
type trustRecord struct {
	Version   int    `json:"version"`
	Workspace string `json:"workspace"`
	// Digests has one for each file, by its path within the workspace. A
	// launch that leaves one file out can so still trust the others.
	Digests map[string]string      `json:"digests"`
	Paths   map[string][]savedPath `json:"pins"` // by ruleKey
	// Inherited marks trust that came from the main worktree, and leaves out secrets.
	Inherited bool `json:"inherited,omitempty"`
}

func newTrustRecord(workspace string) trustRecord {
	return trustRecord{Version: stateVersion, Workspace: workspace, Digests: map[string]string{}, Paths: map[string][]savedPath{}}
}

func trustPath(d dirs.Dirs, workspace string) string {
	return filepath.Join(d.State, "trust", dirs.Key(workspace)+".json")
}

func ruleKey(r policy.Rule) string {
	if r.Glob {
		return "pattern " + r.Target
	}
	return r.Target
}

func needsTrust(r policy.Rule) bool { return isGrant(r) && r.Active() }

// digest identifies a file's grants, or is "" if it has none. Order, comments
// and denies make no difference to it.
func (f *file) digest() string {
	var lines []string
	for _, r := range f.layer.Rules {
		if needsTrust(r) {
			line := fmt.Sprintf("%s %q", r.Kind, ruleKey(r))
			if r.Value != nil {
				line += fmt.Sprintf(" %q", *r.Value)
			}
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	slices.Sort(lines)
	return digestOf(fmt.Append(nil, slices.Compact(lines)))
}

func digestOf(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

// name returns a project file's path within its project.
func (f *file) name() string {
	return filepath.Base(filepath.Dir(f.path)) + "/" + filepath.Base(f.path)
}

// applyTrust keeps the grants of the project's files that the user has
// accepted as they now stand, and takes all others out of force.
func applyTrust(req Request, files []*file) error {
	var record trustRecord
	for _, f := range files {
		if f.place == inRepository {
			f.withhold("it is for a workspace at " + f.root)
		}
		if f.place == inManaged {
			f.withhold("only the denies of managed settings are imported")
		}
		if f.place != inProject {
			continue
		}
		digest := f.digest()
		if digest == "" {
			continue
		}
		if record.Version == 0 {
			var err error
			if record, err = readTrust(req.Dirs, req.Workspace); err != nil {
				return err
			}
		}
		if record.Digests[f.name()] == digest && record.Workspace == req.Workspace {
			if record.Inherited {
				f.withholdSecrets()
			}
			f.restorePaths(record.Paths)
			continue
		}
		reason := "this project's grants are not trusted yet"
		if record.Digests[f.name()] != "" {
			reason = "this file's grants have changed since you trusted them"
		}
		reason += "; to review them, run: usher trust"
		matters := slices.ContainsFunc(f.layer.Rules, func(r policy.Rule) bool { return needsTrust(r) && !f.isMoot(r) })
		if source := f.withhold(reason); matters {
			f.layer.WarnAs(policy.Action, source, "%s", reason)
		}
	}
	return nil
}

// withhold takes the file's grants out of force, and returns the first one's source.
func (f *file) withhold(reason string) (source string) {
	for i, r := range slices.Backward(f.layer.Rules) {
		if needsTrust(r) {
			r.Untrusted = f.place == inProject
			f.layer.Rules[i], source = r.Ignore(reason), r.Source
		}
	}
	return source
}

// restorePaths replaces each path grant by what it stood for when it was trusted.
func (f *file) restorePaths(paths map[string][]savedPath) {
	var rules []policy.Rule
	for _, r := range f.layer.Rules {
		if !needsTrust(r) || !r.Kind.IsPath() {
			rules = append(rules, r)
			continue
		}
		if len(paths[ruleKey(r)]) == 0 {
			rules = append(rules, r.Ignore("it matched nothing when it was trusted; to take in new matches, run: usher trust"))
		}
		if r.Glob {
			r.Detail = "a match of " + r.Target + " when it was trusted"
		}
		for _, p := range paths[ruleKey(r)] {
			restored := p.apply(r, &f.layer)
			if p.Target == "/" {
				restored = restored.Ignore(wholeDisk)
			}
			rules = append(rules, restored)
		}
	}
	f.layer.Rules = rules
}

// Distrust withdraws the trust in a workspace, and reports whether it had any.
func Distrust(d dirs.Dirs, workspace string) (bool, error) {
	if err := settle(d, workspace); err != nil {
		return false, err
	}
	err := os.Remove(trustPath(d, workspace))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
