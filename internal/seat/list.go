package seat

import (
	"cmp"

	"github.com/usher/usher/internal/protocol/commonly"
)

// A Listing is what can be shown of a record. It holds no secret.
type Listing struct {
	Key string `json:"key"`
	commonly.Identity
	Adapter     string `json:"adapter"`
	InstanceURL string `json:"instanceUrl"`
	PodID       string `json:"podId"`
	State       string `json:"state"`   // running, stopped or unreadable
	Sandbox     string `json:"sandbox"` // such as "public, workspace", or "none"
	Error       string `json:"error,omitempty"`
}

// List describes every record. One that cannot be read is named, with the reason.
func (site Site) List() ([]Listing, error) {
	keys, err := site.Keys()
	all := make([]Listing, len(keys))
	for i, key := range keys {
		all[i] = site.listing(key)
	}
	return all, err
}

func (site Site) listing(key string) Listing {
	s, err := site.Load(key)
	if err != nil {
		return Listing{Key: key, State: "unreadable", Error: err.Error()}
	}
	l := Listing{Key: key, Identity: s.Identity, Adapter: s.Adapter, InstanceURL: s.InstanceURL, PodID: s.PodID, State: commonly.StateStopped}
	if site.Running(key) {
		l.State = commonly.StateRunning
	}
	launch, err := site.admit(s)
	switch c := launch.Confinement; {
	case site.outdated(s):
		l.Sandbox, l.Error = "unknown", key+": "+outdatedNote
	case err != nil:
		l.Sandbox, l.Error = "refused", key+": "+err.Error()
	case c.Floor:
		l.Sandbox = "public, " + string(c.Access)
	default:
		l.Sandbox = cmp.Or(string(c.Access), "none")
	}
	return l
}
