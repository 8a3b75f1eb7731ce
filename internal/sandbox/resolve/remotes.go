package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/git"
	"github.com/usher/usher/internal/policy/secret/gitremote"
	"github.com/usher/usher/internal/sys/dirs"
)

const defaultRemote = "origin"

// gitAccess is what --allow-remote and --allow-push declare.
type gitAccess struct {
	config  git.Remotes
	remotes []*gitremote.Remote
	// rewrites are git settings that lead each remote to its HTTPS address.
	rewrites []string
	// unrecorded holds the URLs to record at launch, by the remote's name.
	unrecorded map[string]string
}

// declareRemotes adds a secret for each allowed remote. It changes nothing.
func (d *Declaration) declareRemotes() (err error) {
	if len(d.Options.AllowRemote)+len(d.Options.AllowPush) == 0 || !d.Confined() {
		return nil
	}
	g := &gitAccess{unrecorded: map[string]string{}}
	if g.remotes, err = namedRemotes(d.Options.AllowRemote, d.Options.AllowPush); err != nil {
		return err
	}
	if url := d.Options.OriginURL; url != "" {
		g.config = git.Remotes{Top: d.Workspace, List: []git.Remote{{Name: defaultRemote, Fetch: []string{url}, Written: []string{url}}}}
	} else if g.config, err = d.readRemotes(); err != nil {
		return fmt.Errorf("%s: %w", g.remotes[0].Source, err)
	}
	for _, remote := range g.remotes {
		if err := d.locateRemote(g, remote); err != nil {
			return fmt.Errorf("%s: %w", remote.Source, err)
		}
		remote.Login = func(ctx context.Context) (gitremote.Login, error) { return d.gitLogin(ctx, g, remote.Address) }
		if err := d.AddSecrets(policy.User, remote.Secret()); err != nil {
			return err
		}
	}
	d.git = g
	return d.declareGitHub()
}

// namedRemotes reads the flags. A pattern is for the remote before its colon,
// or else for the only one that is named, or else for origin.
func namedRemotes(names, patterns []string) ([]*gitremote.Remote, error) {
	var remotes []*gitremote.Remote
	add := func(name, flag string) *gitremote.Remote {
		i := slices.IndexFunc(remotes, func(r *gitremote.Remote) bool { return r.Name == name })
		if i < 0 {
			i = len(remotes)
			remotes = append(remotes, &gitremote.Remote{Name: name, Source: flag})
		}
		return remotes[i]
	}
	for _, name := range names {
		add(name, "--allow-remote")
	}
	implied := defaultRemote
	if len(remotes) == 1 {
		implied = remotes[0].Name
	}
	for _, typed := range patterns {
		name, rest, qualified := strings.Cut(typed, ":")
		if !qualified {
			name, rest = implied, typed
		}
		pattern, err := gitremote.ParsePattern(rest)
		if err != nil {
			return nil, fmt.Errorf("--allow-push: %w", err)
		}
		if !qualified && len(names) > 0 && !slices.Contains(names, name) {
			return nil, fmt.Errorf("--allow-push: several remotes are allowed; say which to push to, as in --allow-push %s", policy.Quote(names[0]+":"+pattern))
		}
		remote := add(name, "--allow-push")
		remote.Push = append(remote.Push, pattern)
	}
	for _, remote := range remotes {
		if remote.Name != implied {
			remote.Qualifier = remote.Name + ":"
		}
	}
	return remotes, nil
}

// locateRemote gives a remote its address, if the user's login may go there.
func (d *Declaration) locateRemote(g *gitAccess, remote *gitremote.Remote) error {
	written, address, err := findRemote(g.config, remote.Name)
	if err != nil {
		return err
	}
	for _, raw := range written.Push {
		if to, err := gitremote.ParseAddress(raw); len(remote.Push) > 0 && (err != nil || !to.SameRepository(address)) {
			return fmt.Errorf("%s pushes to another URL than %s; give that one a remote of its own, over HTTPS", remote.Name, address)
		}
	}
	for _, other := range g.remotes {
		if other.Address.SameRepository(address) {
			return fmt.Errorf("%s and %s are the same repository; name one of them", other.Name, remote.Name)
		}
	}
	remote.Address = address
	for _, raw := range written.Written {
		if _, err := gitremote.ParseAddress(raw); err == nil || !strings.Contains(raw, "@") { // else it may hold a password
			base := "url." + address.String()
			g.rewrites = append(g.rewrites, base+".insteadOf", raw, base+".pushInsteadOf", raw)
		}
	}
	if d.Options.OriginURL != "" {
		return nil
	}
	return d.checkRecord(g, remote)
}

// GitEnviron returns the variables to add to env, so that git reaches each
// allowed remote at its HTTPS address.
func (d *Declaration) GitEnviron(env dirs.Environ) []string {
	if d.git == nil {
		return nil
	}
	return gitremote.ConfigEnv(env, d.git.rewrites)
}

func (s *Location) credentialHelper(g *gitAccess) gitremote.Helper {
	return gitremote.Helper{Env: s.Env, Settings: g.config.Credential}
}

// gitLogin falls back to gh's token, as those who use SSH often have no helper.
func (s *Location) gitLogin(ctx context.Context, g *gitAccess, address gitremote.Address) (gitremote.Login, error) {
	login, err := s.credentialHelper(g).Login(ctx, address)
	if api := s.gitHubAt(address.Host); api != nil && errors.Is(err, gitremote.ErrNoLogin) {
		if token := s.ghToken(ctx, api); token != "" {
			return gitremote.Login{User: "x-access-token", Password: token}, nil
		}
	}
	return login, err
}
