package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/policy/secret/github"
	"github.com/usher/usher/internal/policy/secret/gitremote"
)

// gitHubAt returns an API with no repository yet, or nil if the host is no GitHub.
func (s *Location) gitHubAt(host string) *github.API {
	if host != github.Public && host != strings.ToLower(s.Env.Get("GH_HOST")) {
		return nil
	}
	return &github.API{Host: host}
}

// declareGitHub adds the token for the allowed remotes that are on a GitHub.
func (d *Declaration) declareGitHub() error {
	g, layer := d.git, policy.Layer{Origin: policy.User}
	var apis []*github.API
	for _, remote := range g.remotes {
		api, parts := d.gitHubAt(remote.Address.Host), strings.Split(remote.Address.Bare(), "/")
		if api == nil || len(parts) != 3 || d.hasOwnToken(api) {
			continue
		}
		if i := slices.IndexFunc(apis, func(a *github.API) bool { return a.Host == api.Host }); i >= 0 {
			api = apis[i]
		} else {
			api.Source, apis = remote.Source, append(apis, api)
		}
		repository := github.Repository{Owner: parts[1], Name: parts[2], CanPush: remote.Push.Match}
		api.Repositories = append(api.Repositories, repository)
	}
	for _, api := range apis {
		api.Token = func(ctx context.Context) (string, error) { return d.apiToken(ctx, g, api) }
		if err := d.AddSecrets(policy.User, api.Secret()); err != nil {
			return err
		}
		layer.Add(policy.DenyEnv, api.Source, api.Variables()...)
		if api.Host != github.Public {
			layer.Add(policy.Env, api.Source, "GH_HOST")
		}
	}
	d.layers = append(d.layers, layer)
	return nil
}

// hasOwnToken reports whether the user has declared gh's token as a secret.
func (d *Declaration) hasOwnToken(api *github.API) bool {
	return slices.ContainsFunc(d.Secrets, func(s secret.Secret) bool { return slices.Contains(api.Variables(), s.Variable) })
}

// ghToken returns the token that gh would use outside, or "".
func (s *Location) ghToken(ctx context.Context, api *github.API) string {
	env := s.givenEnv()
	for _, name := range api.Variables() {
		if token := env.Get(name); token != "" {
			return token
		}
	}
	token, err := secret.OutsideOf(ctx).Run(ctx, secret.Command{Argv: []string{"gh", "auth", "token", "--hostname", api.Host}})
	if err != nil {
		return ""
	}
	return strings.TrimSpace(token)
}

func (s *Location) apiToken(ctx context.Context, g *gitAccess, api *github.API) (string, error) {
	if token := s.ghToken(ctx, api); token != "" {
		return token, nil
	}
	remote := g.remotes[slices.IndexFunc(g.remotes, func(r *gitremote.Remote) bool { return r.Address.Host == api.Host })]
	login, err := s.credentialHelper(g).Login(ctx, remote.Address)
	if errors.Is(err, gitremote.ErrNoLogin) {
		err = fmt.Errorf("there is no token for %s; run gh auth login outside, or start usher with %s set", api.Host, api.Variables()[0])
	}
	return login.Password, err
}
