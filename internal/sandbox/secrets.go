package sandbox

import (
	"context"
	"fmt"
	"slices"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

func (s *Sandbox) withSecrets(cfg egress.Config) egress.Config {
	if s.Confined() {
		cfg.Secrets = s.resolved.Load().Secrets
	}
	cfg.Run = func(ctx context.Context, c secret.Command) (string, error) {
		return s.resolved.Load().Runner().Run(ctx, c) // a root may have been added since the launch
	}
	return cfg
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
	for _, declared := range secrets {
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
		if slices.Contains(s.Policy().Ports(policy.Publish), at.Port) {
			return nil, fmt.Errorf("port %d is published, so the secret %s would be sent into the sandbox; keep one of the two", at.Port, rule.Secret)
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
