package agent

import (
	"net/http"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

// A Route leads from a loopback URL inside to an API whose own URL the agent
// cannot use.
type Route struct {
	api         *api
	credentials []*credential
}

// Upstream returns the provider's base URL.
func (r *Route) Upstream() string { return strings.TrimSuffix(r.api.url, r.api.ending) }

// Requests returns the requests that get a key, such as "POST /v1/messages".
func (r *Route) Requests() []string {
	var all []string
	for _, request := range r.api.requests {
		all = append(all, strings.Replace(request, " ", " "+r.api.ending, 1))
	}
	return all
}

// Header returns what is added to each request outside.
func (r *Route) Header() http.Header { return r.api.header }

// Keys returns the stand-ins that the route takes, each with its value.
func (r *Route) Keys() []secret.Secret {
	var keys []secret.Secret
	for _, c := range r.credentials {
		keys = append(keys, secret.Secret{Name: c.name, StandIn: c.standIn, Value: c.value, Rejected: c.rejected})
	}
	return keys
}

// address returns the base URL by which the agent reaches an API.
func (in *Instance) address(a *api) string {
	if a.routed {
		return in.routeURLs[a] + a.ending
	}
	return strings.TrimSpace(a.url)
}
