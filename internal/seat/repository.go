package seat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox/clone"
	"github.com/usher/usher/internal/sys/dirs"
)

// clonesDir lies among the workspaces, under a name that no seat can have.
const clonesDir = ".clones"

// ClonePath returns where a seat's clone of a repository is, or would be.
func (site Site) ClonePath(key string, r *environment.Repository) string {
	return filepath.Join(site.Dirs.State, workspacesDir, clonesDir, key, dirs.Key(site.Dirs.Abs(r.Path, "/")))
}

func branchOf(key string, r *environment.Repository) string {
	return cmp.Or(r.Branch, "usher/"+key+"/work")
}

// makeClone clones the seat's repository, unless it has its clone already.
func (site Site) makeClone(ctx context.Context, sp *spawn) error {
	dir, key := sp.options.Workspace, sp.options.Seat
	if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	unlock, err := site.lock(key + " clone")
	if err != nil {
		return fmt.Errorf("another process is cloning %s for this seat; try again when it is done", sp.Paths.Repository)
	}
	defer unlock()
	checkout, err := clone.Find(ctx, site.Env, sp.Paths.Repository)
	if err == nil && checkout.Top != sp.Paths.Repository {
		err = fmt.Errorf("%s is only a part of the checkout %s", sp.Paths.Repository, checkout.Top)
	}
	if err == nil {
		checkout.URL = cmp.Or(sp.Environment.Repository.Remote, checkout.URL)
		err = checkout.Clone(ctx, dir, branchOf(key, sp.Environment.Repository))
	}
	if err != nil {
		return &refusal{"no-repository", commonly.Problem{
			Cause: sentence("The seat's repository cannot be cloned: " + err.Error()),
			Next:  "Its operator can put the repository there, or correct repository.path in its environment.",
		}}
	}
	return nil
}

// checkoutDenies returns the denies that hold in the operator's checkout, moved
// to the same places in the clone.
func (site Site) checkoutDenies(checkout, to string) ([]policy.Rule, error) {
	loaded, err := settings.Load(settings.Request{Dirs: site.Dirs, Env: site.Env, Workspace: checkout})
	if err != nil {
		return nil, err
	}
	var rules []policy.Rule
	for _, layer := range loaded.Layers {
		for _, rule := range layer.Rules {
			from, to := checkout, to
			if rule.Glob {
				from, to = policy.EscapeGlob(from), policy.EscapeGlob(to)
			}
			if rule.Kind != policy.Hide && rule.Kind != policy.Protect || !rule.Active() || !policy.Within(rule.Target, from) {
				continue
			}
			move := func(path string) string { return strings.Replace(path, from, to, 1) }
			rule.Target, rule.Except = move(rule.Target), slices.Clone(rule.Except)
			for i, pattern := range rule.Except {
				rule.Except[i] = move(pattern)
			}
			rules = append(rules, rule)
		}
	}
	return rules, nil
}

// withIdentity has a seat commit under its own name. Variables outrank every
// config file, the operator's included.
func withIdentity(env dirs.Environ, s *Seat) dirs.Environ {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_AUTHOR_") || strings.HasPrefix(entry, "GIT_COMMITTER_")
	})
	for _, role := range []string{"GIT_AUTHOR", "GIT_COMMITTER"} {
		env = append(env, role+"_NAME="+s.Key+" (usher seat)", role+"_EMAIL="+commitAddress(s.Key))
	}
	return env
}

func commitAddress(key string) string {
	return strings.ReplaceAll(strings.TrimPrefix(key, "@"), "@", "+") + "@usher.invalid"
}

// aboutClone tells the agent where it works and how to hand its work back.
func aboutClone(key string, r *environment.Repository) string {
	text := fmt.Sprintf("Your workspace is your own clone of the project, and your branch is %s. Commit finished work there. "+
		"People see the diff of each of your turns, so do not repeat it in your answer.", branchOf(key, r))
	switch {
	case r.Remote == "":
		return text + " You cannot fetch or push: your operator fetches from your clone."
	case len(r.Push) == 0:
		return text + fmt.Sprintf(" You can fetch from %s (%s), but not push: your operator fetches from your clone.", clone.Remote, r.Remote)
	default:
		return text + fmt.Sprintf(" You can fetch from %s (%s), and push to it only branches that match %s.", clone.Remote, r.Remote, strings.Join(r.Push, " or "))
	}
}
