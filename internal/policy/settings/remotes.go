package settings

import (
	"maps"
	"path/filepath"

	"github.com/usher/usher/internal/sys/dirs"
)

// A remoteRecord holds the URLs at which a work tree's git remotes may get the
// user's login, by the remote's name.
type remoteRecord struct {
	Version    int               `json:"version"`
	Repository string            `json:"repository"`
	Remotes    map[string]string `json:"remotes"`
}

func remotePath(d dirs.Dirs, tree string) string {
	return filepath.Join(d.State, "remotes", dirs.Key(tree)+".json")
}

// TrustedRemotes returns the recorded URLs of a work tree's remotes. One that
// the user has withdrawn is "".
func TrustedRemotes(d dirs.Dirs, tree string) (map[string]string, error) {
	var record remoteRecord
	if _, err := readState(remotePath(d, tree), &record); err != nil {
		return nil, err
	}
	if record.Repository != tree || record.Remotes == nil {
		return map[string]string{}, nil
	}
	return record.Remotes, nil
}

// TrustRemotes records URLs, and keeps those of the other remotes.
func TrustRemotes(d dirs.Dirs, tree string, urls map[string]string) error {
	return locked(d, func() error {
		remotes, err := TrustedRemotes(d, tree)
		if err != nil {
			return err
		}
		maps.Copy(remotes, urls)
		return writeState(remotePath(d, tree), remoteRecord{Version: stateVersion, Repository: tree, Remotes: remotes})
	})
}
