package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

func (s *Sandbox) withSecrets(cfg egress.Config) egress.Config {
	if s.Confined() {
		for _, declared := range s.resolved.Load().Secrets {
			cfg.Secrets = append(cfg.Secrets, s.revocable(declared))
		}
	}
	cfg.Hold = s.holdReplies()
	cfg.Run = func(ctx context.Context, c secret.Command) (string, error) {
		return s.resolved.Load().Runner().Run(ctx, c) // a root may have been added since the launch
	}
	return cfg
}

// revocable makes a secret lose its value with its last rule, as when the trust
// in a project is withdrawn. Another rule may keep its host open.
func (s *Sandbox) revocable(declared secret.Secret) secret.Secret {
	value, ended := declared.Value, errors.New("its rule was taken away while the sandbox ran")
	declared.Value = func(ctx context.Context) (string, error) {
		if !slices.ContainsFunc(s.Policy().Rules(policy.Secret), func(r policy.Rule) bool { return r.Secret == declared.Name }) {
			return "", ended
		}
		return value(ctx)
	}
	return declared
}

// openSecrets gives commands the stand-ins and the authority. It returns the
// loopback ports on which it listens inside.
func (s *Sandbox) openSecrets() (map[int]bool, error) {
	secrets := s.resolved.Load().Secrets
	if len(secrets) == 0 {
		return nil, nil
	}
	if err := s.proxy.FetchSecrets(); err != nil {
		return nil, err
	}
	s.setEnv = append(s.setEnv, s.resolved.Load().GitEnviron(s.environ())...)
	for _, declared := range slices.Backward(secrets) { // of two for one variable, the user's own is the first
		if declared.Variable != "" {
			s.setEnv = append(s.setEnv, declared.Variable+"="+declared.StandIn)
		}
	}
	if err := s.trustAuthority(); err != nil {
		return nil, fmt.Errorf("write the certificates for the sandbox's secrets: %w", err)
	}
	ports := make(map[int]bool)
	for _, rule := range s.Policy().Active(policy.Secret) {
		at, _ := secret.ParseHost(rule.Target)
		if !secret.IsLoopback(at.Host) || ports[at.Port] {
			continue
		}
		l, err := s.jail.Listen(at.Port)
		if err != nil {
			return nil, fmt.Errorf("open port %d for the secret %s: %w", at.Port, rule.Secret, err)
		}
		ports[at.Port] = true
		go s.proxy.ServeSecretHost(l, at.Host, at.Port) //nolint:errcheck // it ends when the proxy is closed
	}
	return ports, nil
}
