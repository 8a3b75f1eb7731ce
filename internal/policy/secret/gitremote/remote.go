// Package gitremote lets a sandbox fetch from one git repository, and push some
// branches to it, with a login that stays outside. It reads git's own protocol,
// so the rule holds for any client.
package gitremote

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/usher/usher/internal/policy/secret"
)

// The endpoints of gitprotocol-http(5), and the start of those of Git LFS.
const (
	infoRefs    = "/info/refs"
	uploadPack  = "/git-upload-pack"
	receivePack = "/git-receive-pack"
	lfs         = "/info/lfs/"
)

// A Remote is a repository and what a sandbox may do there.
type Remote struct {
	Name    string
	Source  string
	Address Address
	Push    Patterns
	// Qualifier is what --allow-push needs before a pattern to mean this remote.
	Qualifier string

	// Login is called when the server asks for one, or refuses the last.
	Login func(context.Context) (Login, error)
}

// A session is what is known of a remote's server, for all requests.
type session struct {
	*Remote
	standIn  string
	renewing sync.Mutex
	login    atomic.Pointer[Login]
	suffixed atomic.Bool // the server wants .git after the path
}

type filter struct {
	*session
	next http.Handler
}

// Secret returns the remote's login for the proxy. The filter adds the stand-in
// itself, so git inside needs no credential helper.
func (r *Remote) Secret() secret.Secret {
	s := &session{Remote: r, standIn: secret.NewStandIn("")}
	var requests []string
	for _, path := range r.Address.spellings() {
		requests = append(requests, "GET "+path+infoRefs, "POST "+path+uploadPack, "POST "+path+receivePack, "POST "+path+lfs+"**")
	}
	return secret.Secret{
		Name: "remote " + r.Name, Source: r.Source, StandIn: s.standIn, Value: s.password,
		Scopes: []secret.Scope{{
			Host: r.Address.Host, Requests: requests, Summary: r.summary(),
			Filter: func(next http.Handler) http.Handler { return &filter{s, next} },
		}},
	}
}

func (r *Remote) summary() string {
	text := "fetch " + r.Address.String()
	if len(r.Push) > 0 {
		text += "; push or overwrite " + strings.Join(r.Push, ", ")
	}
	if strings.Contains(strings.Join(r.Push, ""), "*") {
		text += " (no pattern covers the default branch)"
	}
	return text
}

func (a Address) spellings() []string {
	if a.Bare() == "" {
		return []string{a.Path}
	}
	return []string{a.Bare() + ".git", a.Bare()}
}

// endpoint returns what follows the repository's path, or "".
func (a Address) endpoint(path string) string {
	for _, spelling := range a.spellings() {
		if rest, ok := strings.CutPrefix(path, spelling+"/"); ok {
			return "/" + rest
		}
	}
	return ""
}

func (f *filter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	endpoint, query := f.Address.endpoint(r.URL.Path), r.URL.RawQuery
	switch {
	case r.Method == http.MethodGet && endpoint == infoRefs && query == "service=git-receive-pack":
		f.advertise(w, f.request(r, r.Method, infoRefs, query))
	case r.Method == http.MethodGet && endpoint == infoRefs && query == "service=git-upload-pack":
		f.send(w, f.request(r, r.Method, infoRefs, query), http.NoBody)
	case r.Method == http.MethodPost && endpoint == uploadPack:
		f.send(w, f.request(r, r.Method, uploadPack, "", "Content-Encoding"), r.Body)
	case r.Method == http.MethodPost && endpoint == receivePack:
		f.receive(w, r)
	case secret.OutsideOf(r.Context()).HostAllowed() && !secret.Carries(r.Header, f.standIn):
		f.next.ServeHTTP(w, r) // with no login of the user's
	case strings.HasPrefix(endpoint, lfs):
		f.refuseLFS(w, r, endpoint)
	default:
		f.refuse(w, r, "a request", "only git's smart HTTP protocol gets your login")
	}
}

// request returns one for the recorded path, however the client spelled it.
func (f *filter) request(r *http.Request, method, endpoint, query string, headers ...string) *http.Request {
	path := f.Address.Path
	if f.suffixed.Load() {
		path += ".git"
	}
	return secret.NewRequest(r, method, path+endpoint, query, append(headers, "Accept", "Accept-Encoding", "Content-Type", "Git-Protocol")...)
}

// refuse answers in plain text, which git prints.
func (f *filter) refuse(w http.ResponseWriter, r *http.Request, what, reason string) {
	message := "refused " + what + " to " + f.Name + ": " + reason
	secret.OutsideOf(r.Context()).Log(secret.Entry{Message: message})
	http.Error(w, "usher: "+message, http.StatusForbidden)
}

// refuseLFS is needed because an LFS server's replies hand the client tokens,
// which can be good for more than LFS.
func (f *filter) refuseLFS(w http.ResponseWriter, r *http.Request, endpoint string) {
	message := "refused Git LFS on " + f.Name + ": its server would hand the sandbox a token; run git lfs pull or git lfs push outside"
	status := http.StatusNotFound // for locks, this lets a push with no large files go on
	if !strings.HasPrefix(endpoint, lfs+"locks") {
		status = http.StatusForbidden
		secret.OutsideOf(r.Context()).Log(secret.Entry{Message: message})
	}
	w.Header().Set("Content-Type", "application/vnd.git-lfs+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct { // the client may have left
		Message string `json:"message"`
	}{"usher: " + message})
}
