package resolve

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sys/dirs"
)

// declareSecrets adds those that the user declared for every sandbox, and those
// that a flag or a file asks for by name. It runs no command.
func (d *Declaration) declareSecrets(loaded *settings.Loaded) error {
	declared, asked := slices.Clone(loaded.Secrets), slices.Clone(loaded.AskedSecrets)
	for _, text := range d.Options.Secrets {
		s, err := secret.ParseFlag(text, d.givenEnv())
		if err != nil {
			return err
		}
		if s.Hosts == nil {
			asked = append(asked, policy.Rule{Target: s.Name, Source: s.Source, Origin: policy.User})
		} else {
			declared = secret.Merge(declared, s)
		}
	}
	if !d.Confined() {
		return nil
	}
	for _, ask := range asked {
		if !slices.ContainsFunc(declared, func(s secret.Setting) bool { return s.Name == ask.Target }) {
			return fmt.Errorf("%s: no secret %.80s is declared; list its hosts under sandbox.secrets in %s, or pass --secret %s",
				ask.Source, ask.Target, d.Dirs.Short(settings.UserFile(d.Dirs)), secret.FlagUsage)
		}
	}
	for _, s := range declared {
		origin, denies := policy.User, policy.Layer{Origin: policy.User}
		denies.Add(policy.DenyEnv, s.Source, s.Variables()...)
		if s.OnRequest {
			i := slices.IndexFunc(asked, func(ask policy.Rule) bool { return ask.Target == s.Name })
			if i < 0 {
				continue
			}
			origin, s.Source = asked[i].Origin, asked[i].Source
		}
		made, err := s.Secret(d.givenEnv())
		if err == nil {
			err = d.AddSecrets(origin, made)
		}
		if err != nil {
			return err
		}
		d.layers = append(d.layers, denies)
	}
	return nil
}

// givenEnv returns the variables outside with those that --env sets, so a
// value that is given that way stays outside too.
func (s *Location) givenEnv() dirs.Environ {
	env := slices.Clone(s.Env)
	for _, entry := range s.Options.Env {
		if strings.Contains(entry, "=") {
			env = append(env, entry)
		}
	}
	return env
}

// lackedSecrets returns a rule for each secret that a launch would now add.
func (d *Declaration) lackedSecrets(loaded *settings.Loaded) (rules []policy.Rule) {
	rules = slices.Clone(loaded.AskedSecrets)
	for _, s := range loaded.Secrets {
		if !s.OnRequest {
			rules = append(rules, policy.Rule{Kind: policy.Secret, Target: s.Name, Source: s.Source, Origin: policy.User})
		}
	}
	return slices.DeleteFunc(rules, func(ask policy.Rule) bool {
		return slices.ContainsFunc(d.layers, func(layer policy.Layer) bool {
			return slices.ContainsFunc(layer.Rules, func(r policy.Rule) bool { return r.Secret == ask.Target })
		})
	})
}

// AddSecrets declares secrets: it opens their hosts to their requests, and
// hides the files that hold their values.
func (d *Declaration) AddSecrets(origin policy.Origin, secrets ...secret.Secret) error {
	if len(secrets) == 0 {
		return nil
	}
	layer := policy.Layer{Origin: origin}
	for _, s := range secrets {
		if err := s.Check(); err != nil {
			return fmt.Errorf("%s: %w", s.Source, err)
		}
		layer.Add(policy.Hide, s.Source, s.Files...)
		for _, scope := range s.Scopes {
			host, _ := secret.ParseHost(scope.Host) // Check has read it
			requests := cmp.Or(scope.Summary, strings.Join(scope.Requests, ", "), "every request")
			layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Secret, Target: host.String(), Secret: s.Name, Source: s.Source, Detail: requests})
		}
	}
	if len(d.Secrets) == 0 && d.Confined() {
		d.layers = append(d.layers, d.bundlesLayer())
	}
	d.layers, d.Secrets = append(d.layers, layer), append(d.Secrets, secrets...)
	return nil
}

// Runner runs a secret's command outside, and nothing from a writable root.
func (d *Declaration) Runner() secret.Runner {
	return secret.Runner{Dirs: d.Dirs, Env: d.Env, Roots: paths.New().Roots(d.layers...), OnceWritten: d.onceWritten}
}

// BundlesDir holds a directory of certificate bundles for each running sandbox
// of this workspace. The private home would not do, as a grant can cover it.
func (s *Location) BundlesDir() string {
	return filepath.Join(s.Dirs.State, "certificates", dirs.Key(s.HomeOwner()))
}

func (s *Location) bundlesLayer() policy.Layer {
	_ = os.MkdirAll(s.BundlesDir(), 0o700) // a launch fails when it cannot write there
	layer := policy.Layer{Origin: policy.Builtin}
	layer.Add(policy.Read, "built-in: certificates for secrets", s.BundlesDir())
	return layer
}
