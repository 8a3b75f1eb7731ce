package git

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
)

// Remotes is what git's config says of the remotes of a workspace's repository.
// A sandbox may have written any of it.
type Remotes struct {
	Top string // the work tree; "" if there is no repository
	// Main is the work tree that holds the config, which differs in a linked worktree.
	Main  string
	Files []string // the repository's config, and all that it includes
	List  []Remote
	// Credential holds the credential settings that the user's global config has
	// for this repository alone, through includeIf, as keys and values in turn.
	Credential []string
}

// A Remote has its URLs as git would use them, after insteadOf.
type Remote struct {
	Name        string
	Fetch, Push []string
	Written     []string // the same URLs as the config has them
}

// ReadRemotes starts no process.
func ReadRemotes(req Request) (Remotes, error) {
	s := newSurveyor(req)
	if s.repo.top == "" {
		return Remotes{}, nil
	}
	l := loader{dirs: s.Dirs, applies: s.holds}
	l.load(filepath.Join(s.repo.common, "config"), 0)
	found := Remotes{Top: s.repo.top, Main: filepath.Dir(s.repo.common), Files: l.files, Credential: s.conditionalCredential()}
	all := slices.Concat(s.global, l.config)
	for _, e := range l.config {
		name, isURL := subsection(e.key, "remote", "url")
		if isURL && !slices.ContainsFunc(found.List, func(r Remote) bool { return r.Name == name }) {
			found.List = append(found.List, all.remote(name))
		}
	}
	return found, errors.Join(l.errs...)
}

func subsection(key, section, name string) (string, bool) {
	rest, inSection := strings.CutPrefix(key, section+".")
	sub, named := strings.CutSuffix(rest, "."+name)
	return sub, inSection && named
}

func (c config) remote(name string) Remote {
	r := Remote{Name: name}
	var implied []string
	for _, e := range c {
		switch e.key {
		case "remote." + name + ".url":
			fetch := c.rewrite(e.value, "insteadof", e.value)
			r.Fetch, implied = append(r.Fetch, fetch), append(implied, c.rewrite(e.value, "pushinsteadof", fetch))
		case "remote." + name + ".pushurl":
			r.Push = append(r.Push, c.rewrite(e.value, "insteadof", e.value))
		default:
			continue
		}
		r.Written = append(r.Written, e.value)
	}
	if r.Push == nil {
		r.Push = implied
	}
	return r
}

// rewrite applies the longest url.BASE.insteadOf or pushInsteadOf that fits.
func (c config) rewrite(address, key, otherwise string) string {
	longest := 0
	for _, e := range c {
		if base, ok := subsection(e.key, "url", key); ok && len(e.value) > longest && strings.HasPrefix(address, e.value) {
			longest, otherwise = len(e.value), base+address[len(e.value):]
		}
	}
	return otherwise
}

func (s *surveyor) conditionalCredential() []string {
	anywhere := newSurveyor(Request{Dirs: s.Dirs, Env: s.Env}).global
	var settings []string
	for _, e := range s.global {
		if strings.HasPrefix(e.key, "credential.") && !slices.Contains(anywhere, e) {
			settings = append(settings, e.key, e.value)
		}
	}
	return settings
}
