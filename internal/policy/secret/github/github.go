// Package github lets gh open and read the pull requests of some repositories,
// and read their workflow runs, with a token that can do nothing else.
package github

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy/secret"
)

// Public is the host of the public service. Any other is an Enterprise Server.
const Public = "github.com"

// tokenLife is how long a token is used before its source is asked again.
const tokenLife = time.Minute

// An API is what a sandbox may do on one GitHub.
type API struct {
	Host         string // as in a remote's URL
	Source       string
	Repositories []Repository

	Token func(context.Context) (string, error)

	standIn string
	mu      sync.Mutex
	token   string
	fetched time.Time
}

// A Repository is one that a sandbox may read.
type Repository struct {
	Owner, Name string
	// CanPush reports whether a branch may be pushed, and so proposed.
	CanPush func(branch string) bool
}

func (r Repository) String() string { return r.Owner + "/" + r.Name }

// Variables lists those in which gh looks for the host's token, in its order.
func (a *API) Variables() []string {
	if a.Host == Public {
		return []string{"GH_TOKEN", "GITHUB_TOKEN"}
	}
	return []string{"GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"}
}

// Server returns the host that serves the API.
func (a *API) Server() string {
	if a.Host == Public {
		return "api." + Public
	}
	return a.Host
}

func (a *API) paths() (graphql, rest string) {
	if a.Host == Public {
		return "/graphql", ""
	}
	return "/api/graphql", "/api/v3"
}

// Secret returns the token for the proxy. Its scope is the whole API, so that
// the filter can refuse in a form that gh prints.
func (a *API) Secret() secret.Secret {
	a.standIn = secret.NewStandIn("")
	scope := secret.Scope{Host: a.Server(), Summary: a.summary(), Filter: func(next http.Handler) http.Handler { return &filter{a, next} }}
	if a.Host != Public {
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			scope.Requests = append(scope.Requests, method+" /api/**")
		}
	}
	return secret.Secret{Name: a.Variables()[0], Variable: a.Variables()[0], Source: a.Source, StandIn: a.standIn, Value: a.value, Scopes: []secret.Scope{scope}}
}

func (a *API) summary() string {
	return "read the pull requests and runs of " + a.names() + "; propose a branch that may be pushed"
}

func (a *API) value(ctx context.Context) (string, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.token == "" || time.Since(a.fetched) > tokenLife {
		token, err := a.Token(ctx)
		if err != nil {
			return "", err
		}
		a.token, a.fetched = token, time.Now()
	}
	return a.token, nil
}

// allows reports whether owner/name is one of the repositories.
func (a *API) allows(owner, name string) bool {
	return slices.ContainsFunc(a.Repositories, func(r Repository) bool { return sameName(r.Owner, owner) && sameName(r.Name, name) })
}

// sameName ignores case as GitHub does. The lengths keep out the letters beyond
// ASCII that fold into it.
func sameName(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

func (a *API) names() string {
	var names []string
	for _, r := range a.Repositories {
		names = append(names, r.String())
	}
	return strings.Join(names, " and ")
}

type filter struct {
	*API
	next http.Handler
}

func (f *filter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, credential, _ := strings.Cut(r.Header.Get("Authorization"), " "); credential != f.standIn {
		f.serveWithoutToken(w, r)
		return
	}
	out, err := f.check(r)
	if err == nil {
		_, err = f.value(r.Context())
	}
	if err != nil {
		f.refuse(w, r, err.Error())
		return
	}
	out.Header.Set("Authorization", "token "+f.standIn)
	f.next.ServeHTTP(w, out)
}

// check returns the request to send in place of r.
func (f *filter) check(r *http.Request) (*http.Request, error) {
	if graphql, _ := f.paths(); r.Method == http.MethodPost && r.URL.Path == graphql {
		return f.checkGraphQL(r)
	}
	return f.checkREST(r)
}

// serveWithoutToken passes on what the host's own rule allows.
func (f *filter) serveWithoutToken(w http.ResponseWriter, r *http.Request) {
	switch {
	case secret.Carries(r.Header, f.standIn): // the proxy would swap it there too
		f.refuse(w, r, "the token works only in the header Authorization, after Bearer or token")
	case secret.OutsideOf(r.Context()).HostAllowed():
		f.next.ServeHTTP(w, r)
	default:
		f.refuse(w, r, f.Server()+" is open only for the token in "+f.Variables()[0]+"; for other requests, run: usher allow-host "+f.Server())
	}
}

// refuse answers in the form of GitHub's errors.
func (f *filter) refuse(w http.ResponseWriter, r *http.Request, reason string) {
	message := "refused a request to GitHub: " + reason
	secret.OutsideOf(r.Context()).Log(secret.Entry{Message: message})
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.WriteHeader(http.StatusForbidden)
	_ = json.NewEncoder(w).Encode(struct { // the client may have left
		Message string `json:"message"`
	}{"usher: " + message})
}
