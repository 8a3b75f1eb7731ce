package seat

import (
	"context"
	"fmt"
	"net/http"

	"github.com/usher/usher/internal/commonly"
	"github.com/usher/usher/internal/login"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/settings"
)

// Detach uninstalls a seat from its pod, unless localOnly is set, and deletes
// its record, sessions, approvals and grants. The workspace stays.
func (site Site) Detach(ctx context.Context, name string, localOnly bool) (key string, err error) {
	if key, err = site.findKey(name); err != nil {
		return "", err
	}
	unlock, err := site.lock(key)
	if err != nil {
		return "", err
	}
	defer unlock()
	if !localOnly {
		if err := site.uninstall(ctx, key); err != nil {
			return "", fmt.Errorf("%w; --force removes the seat from this machine alone", err)
		}
	}
	if err := site.revokeGrants(key); err != nil {
		return "", err
	}
	return key, site.forget(key)
}

func (site Site) uninstall(ctx context.Context, key string) error {
	s, err := site.Load(key)
	if err != nil || s.PodID == "" {
		return err
	}
	user, err := login.Client(site.Dirs, site.Env, s.InstanceURL)
	if err != nil {
		return err
	}
	if err := user.Uninstall(ctx, s.Identity, s.PodID); commonly.AsError(err).Status != http.StatusNotFound {
		return login.Advise(err)
	}
	return nil
}

// revokeGrants keeps a later seat of the same name from inheriting them.
func (site Site) revokeGrants(key string) error {
	loaded, err := settings.Load(settings.Request{Dirs: site.Dirs, Env: site.Env, NoImport: true, Seat: key})
	if err != nil {
		return err
	}
	for _, layer := range loaded.Layers {
		for _, rule := range layer.Rules {
			if rule.Kind != policy.Write && rule.Kind != policy.Host {
				continue
			}
			if _, _, err := settings.Revoke(site.Dirs, settings.Scope{Seat: key}, rule.Kind, []string{rule.Target}); err != nil {
				return err
			}
		}
	}
	return nil
}
