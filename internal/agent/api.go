package agent

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
)

const (
	anthropicURL = "https://api.anthropic.com"
	openaiURL    = "https://api.openai.com/v1"
	chatgptURL   = "https://chatgpt.com/backend-api"
)

// An api is a provider's base URL, and the requests under it that may carry a
// credential. None of those may make a key or read the account's other data.
type api struct {
	url      string
	requests []string    // such as "POST /v1/messages"
	header   http.Header // added outside, as its values may be secret
	filter   func(next http.Handler) http.Handler
	// routed is set where the agent does not use url itself, but a loopback URL
	// that leads there. bind sets it for a URL that needs it.
	routed bool
	// ending is a last part of url by which the agent tells the kind of API, so
	// the loopback URL has it too.
	ending string
}

func anthropicRequests() []string {
	return []string{"POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"}
}

// In openaiRequests, GET /responses opens a WebSocket.
func openaiRequests() []string {
	return []string{"POST /responses", "GET /responses", "POST /responses/compact", "POST /chat/completions", "GET /models", "GET /models/*"}
}

// modelRequests match the endings of the paths at which a model is called.
func modelRequests() []string {
	return []string{"POST /**/messages", "POST /**/responses", "GET /**/responses", "POST /**/chat/completions",
		"POST /**/*:{streamGenerateContent,generateContent,streamRawPredict,rawPredict}", "POST /**/{invoke,invoke-with-response-stream,converse-stream}"}
}

// IsModelRequest reports whether the agent asks its model for a reply with this
// request, be it to a secret's host or to a route. A GET opens a WebSocket.
func (p *Profile) IsModelRequest(r *http.Request) bool {
	scope := secret.Scope{Requests: p.Adapter.modelRequests}
	if scope.Requests == nil {
		scope.Requests = modelRequests()
	}
	// A model's name may hold an escaped slash, which Fits takes both ways.
	return scope.Fits(&http.Request{Method: r.Method, URL: &url.URL{Path: r.URL.Path}})
}

// needsRoute reports whether the agent cannot be given a URL as it is: the
// proxy would not see its requests inside TLS, or it may hold a secret.
func needsRoute(address string) bool {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil || u.RawQuery != "" {
		return true
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return ip.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// hostOf returns the part of a URL that is safe to show, or "".
func hostOf(address string) string {
	u, err := url.Parse(strings.TrimSpace(address))
	if err != nil {
		return ""
	}
	return u.Host
}

// bind lets each credential that is not nil go to the API. Which of them does
// is the agent's choice. Instance.address then gives the URL to use inside.
func (p *Profile) bind(a *api, credentials ...*credential) {
	credentials = present(credentials...)
	a.routed = a.routed || needsRoute(a.url) || p.request.Unconfined
	if a.routed {
		if len(credentials) == 0 {
			credentials = append(credentials, noKey())
		}
		p.routes = append(p.routes, &Route{api: a, credentials: credentials})
	}
	for _, c := range credentials {
		p.describe(c, hostOf(a.url))
		if !a.routed {
			p.addSecret(c, a)
		}
	}
}

// present returns the credentials that are not nil.
func present(credentials ...*credential) []*credential {
	return slices.DeleteFunc(slices.Clone(credentials), func(c *credential) bool { return c == nil })
}

func (p *Profile) addSecret(c *credential, a *api) {
	u, _ := url.Parse(strings.TrimSpace(a.url)) // needsRoute has read it
	scope := secret.Scope{Host: u.Host, Filter: a.filter}
	for _, request := range a.requests {
		method, path, _ := strings.Cut(request, " ")
		scope.Requests = append(scope.Requests, method+" "+strings.TrimRight(u.Path, "/")+path)
	}
	s := secret.Secret{
		Name: c.name, Source: p.source(), StandIn: c.standIn, Value: c.value, Rejected: c.rejected,
		Header: a.header, Scopes: []secret.Scope{scope},
	}
	if c.login != nil {
		s.Known = c.login.knownTokens
	}
	p.Secrets = append(p.Secrets, s)
}

// describe adds the rule by which explain shows a credential, once.
func (p *Profile) describe(c *credential, host string) {
	detail := "outside the jail; the agent holds a stand-in, good for the model API at " + host
	switch {
	case c.name == noKeyName:
		detail = "the model API at " + host + " is reached without a key"
	case c.login != nil:
		detail = "a login, kept and refreshed " + detail
	}
	if !slices.Contains(p.described, c) {
		p.described = append(p.described, c)
		p.Layer.Rules = append(p.Layer.Rules, policy.Rule{Kind: policy.Credential, Target: c.name, Source: p.source(), Detail: detail})
	}
}
