package resolve

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/secret/gitremote"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sys/dirs"
)

// A remote's URL decides where the user's login goes, and a sandbox can make a
// repository. So a URL counts only if it was recorded before any sandbox could
// write there, or if the user has accepted it.

func (s *Location) readRemotes() (git.Remotes, error) {
	config, err := git.ReadRemotes(git.Request{Dirs: s.Dirs, Env: s.Env, Workspace: s.Workspace, Roots: []string{s.Workspace}})
	if err == nil && config.Top == "" {
		err = fmt.Errorf("%s is not in a git repository; clone one outside, and start there", s.Workspace)
	}
	return config, err
}

func findRemote(config git.Remotes, name string) (git.Remote, gitremote.Address, error) {
	var names []string
	for _, remote := range config.List {
		if remote.Name != name {
			names = append(names, fmt.Sprintf("%.100q", remote.Name))
			continue
		}
		address, err := gitremote.ParseAddress(remote.Fetch[0])
		if err != nil {
			err = fmt.Errorf("the remote %s cannot be used: %w; run outside: git remote set-url %s https://HOST/PATH", name, err, policy.Quote(name))
		}
		return remote, address, err
	}
	hint := "add it outside with git remote add"
	if len(names) > 0 {
		hint = "name one of " + strings.Join(names[:min(len(names), 10)], ", ") + " with --allow-remote"
	}
	return git.Remote{}, gitremote.Address{}, fmt.Errorf("%s has no remote %q; %s", config.Top, name, hint)
}

func (s *Location) checkRecord(g *gitAccess, remote *gitremote.Remote) error {
	recorded, err := settings.TrustedRemotes(s.Dirs, g.config.Top)
	if err != nil {
		return err
	}
	now, hint := remote.Address.String(), "if your login may go there, run: usher trust --remote "+policy.Quote(remote.Name)
	switch was, known := recorded[remote.Name]; {
	case was == now:
		return nil
	case was != "":
		return fmt.Errorf("the remote %s has changed from %s to %s; %s", remote.Name, was, now, hint)
	case known:
		return fmt.Errorf("you withdrew your trust in the remote %s, which is %s; %s", remote.Name, now, hint)
	case !s.vouchesFor(g.config, remote.Name, now):
		return fmt.Errorf("the remote %s is %s, and a sandbox could have written that; %s", remote.Name, now, hint)
	}
	g.unrecorded[remote.Name] = now
	return nil
}

// vouchesFor reports whether a URL that was just read is the user's own: no
// sandbox could have written it, or this is a new worktree of a repository
// that has it on record.
func (s *Location) vouchesFor(config git.Remotes, name, url string) bool {
	if s.everWritable(filepath.Join(config.Top, ".git")) {
		return false
	}
	main, err := settings.TrustedRemotes(s.Dirs, config.Main)
	return !slices.ContainsFunc(config.Files, s.everWritable) || err == nil && main[name] == url
}

// everWritable reports whether a sandbox could have written a file, or a link
// on the way to it.
func (s *Location) everWritable(path string) bool {
	files := paths.New()
	return slices.ContainsFunc(policy.Lineage(path), func(step string) bool {
		return slices.ContainsFunc(policy.Lineage(files.Find(step).Path), s.onceWritten)
	})
}

func (g *gitAccess) record(d dirs.Dirs) error {
	if len(g.unrecorded) == 0 {
		return nil
	}
	return settings.TrustRemotes(d, g.config.Top, g.unrecorded)
}

// RecordRemotes comes before MarkWritten.
func (d *Declaration) RecordRemotes() error {
	if d.Dirs.Trial != "" { // usher verify leaves nothing behind
		return nil
	}
	d.recordUnwritten()
	if d.git == nil {
		return nil
	}
	return d.git.record(d.Dirs)
}

// recordUnwritten takes the last chance to record the remotes without asking:
// the first launch that can write in a workspace. If that fails, the user is
// asked when a remote is first allowed.
func (d *Declaration) recordUnwritten() {
	if d.Workspace == "" || d.Options.Seat != "" || d.Options.Bare || d.readOnly || d.onceWritten(d.Workspace) {
		return
	}
	config, err := d.readRemotes()
	if err != nil {
		return
	}
	g := &gitAccess{config: config, unrecorded: map[string]string{}}
	for _, remote := range config.List {
		if address, err := gitremote.ParseAddress(remote.Fetch[0]); err == nil {
			_ = d.checkRecord(g, &gitremote.Remote{Name: remote.Name, Address: address})
		}
	}
	_ = g.record(d.Dirs)
}

// A RemoteReview is a git remote as it now stands, for the user to accept.
type RemoteReview struct {
	Name, URL string
	Recorded  string // "" if no URL is trusted

	dirs dirs.Dirs
	tree string
}

// ReviewRemote reads one remote of the repository that a workspace is in.
func ReviewRemote(workspace, name string) (*RemoteReview, error) {
	s, err := Locate(Options{Workspace: workspace})
	if err != nil {
		return nil, err
	}
	config, err := s.readRemotes()
	if err != nil {
		return nil, err
	}
	_, address, err := findRemote(config, name)
	if err != nil {
		return nil, err
	}
	recorded, err := settings.TrustedRemotes(s.Dirs, config.Top)
	return &RemoteReview{Name: name, URL: address.String(), Recorded: recorded[name], dirs: s.Dirs, tree: config.Top}, err
}

// Accept records the URL that was shown.
func (r *RemoteReview) Accept() error {
	return settings.TrustRemotes(r.dirs, r.tree, map[string]string{r.Name: r.URL})
}

// Withdraw makes launches refuse the remote until it is accepted again.
func (r *RemoteReview) Withdraw() error {
	return settings.TrustRemotes(r.dirs, r.tree, map[string]string{r.Name: ""})
}
