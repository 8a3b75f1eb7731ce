package resolve

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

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
			requests := cmp.Or(strings.Join(scope.Requests, ", "), "every request")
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
