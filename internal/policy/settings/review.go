package settings

import (
	"maps"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Review is what a project asks to be trusted with.
type Review struct {
	Workspace string
	// Grants are as they would apply: patterns matched and links followed.
	Grants  []policy.Rule
	Servers []ServerFile
	Trusted bool // the user has accepted exactly this already

	dirs   dirs.Dirs
	record trustRecord
}

// NewReview reads the grants in the files of the request's workspace.
func NewReview(req Request) (*Review, error) {
	files, err := readAll(req)
	if err != nil {
		return nil, err
	}
	record := newTrustRecord(req.Workspace)
	review := &Review{Workspace: req.Workspace, dirs: req.Dirs, record: record}
	for _, f := range files {
		if f.place == inProject {
			if err := review.add(f); err != nil {
				return nil, err
			}
		}
	}
	describeSecrets(req, files, review.Grants)
	for _, name := range serverFiles {
		servers, err := readServers(req.Workspace, name)
		if err != nil {
			return nil, err
		}
		if servers.digest != "" {
			review.Servers, record.Digests[servers.key] = append(review.Servers, servers), servers.digest
		}
	}
	old, err := readTrust(req.Dirs, req.Workspace)
	if err != nil {
		return nil, err
	}
	review.Trusted = !old.Inherited && maps.Equal(old.Digests, record.Digests) && maps.EqualFunc(old.Paths, record.Paths, slices.Equal)
	return review, nil
}

func (r *Review) add(f *file) (err error) {
	f.layer.Rules = slices.DeleteFunc(f.layer.Rules, func(rule policy.Rule) bool { return !needsTrust(rule) })
	if len(f.layer.Rules) == 0 {
		return nil
	}
	r.record.Digests[f.name()] = f.digest()
	for _, rule := range f.layer.Rules {
		// A second look could differ from what has been listed for the user.
		if key := ruleKey(rule); rule.Kind.IsPath() && r.record.Paths[key] == nil {
			if r.record.Paths[key], err = savePaths(rule); err != nil {
				return err
			}
		}
	}
	f.restorePaths(r.record.Paths)
	r.Grants = append(r.Grants, f.layer.Rules...)
	return nil
}

// Accept trusts the grants as they were when the review was made, whatever
// has happened to the files since.
func (r *Review) Accept() error {
	if err := settle(r.dirs, r.Workspace); err != nil {
		return err
	}
	return locked(r.dirs, func() error { return writeState(trustPath(r.dirs, r.Workspace), r.record) })
}
