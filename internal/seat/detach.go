package seat

import (
	"context"
	"fmt"
	"net/http"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/login"
)

// Detached says what Detach did.
type Detached struct {
	Key         string
	Uninstalled bool // from its pod; if not, the server was not changed
}

// Detach uninstalls a seat from its pod, unless localOnly is set, and deletes
// its record, sessions, approvals and grants. The workspace stays.
func (site Site) Detach(ctx context.Context, name string, localOnly bool) (Detached, error) {
	key, err := site.findKey(name)
	if err != nil {
		return Detached{}, err
	}
	unlock, err := site.lock(key)
	if err != nil {
		return Detached{}, err
	}
	defer unlock()
	done := Detached{Key: key}
	if !localOnly {
		if done.Uninstalled, err = site.uninstall(ctx, key); err != nil {
			return Detached{}, fmt.Errorf("%w; --force removes the seat from this machine alone", err)
		}
	}
	if err := site.revokeGrants(key); err != nil {
		return Detached{}, err
	}
	return done, site.forget(key)
}

func (site Site) uninstall(ctx context.Context, key string) (done bool, err error) {
	s, err := site.Load(key)
	if err != nil || s.PodID == "" {
		return false, err
	}
	user, err := login.Client(site.Dirs, site.Env, s.InstanceURL)
	if err != nil {
		return false, err
	}
	err = user.Uninstall(ctx, s.Identity, s.PodID)
	if commonly.AsError(err).Status == http.StatusNotFound {
		return false, nil
	}
	return err == nil, login.Advise(err)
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
