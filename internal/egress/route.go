package egress

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Route leads to a model's provider and adds the real key on the way.
type Route struct {
	// Upstream is the provider's base URL, to which a request's path is added.
	// It needs no rule and may be a private address, but a deny still wins.
	Upstream string
	Keys     []Key
	// Endpoints are the requests that get a key, such as "POST /v1/messages" or
	// "GET /v1/models/*". A * stands for one segment.
	Endpoints []string
	// Header is set on each request on its way out. Its values may be secret.
	Header http.Header
}

type route struct {
	proxy     *Proxy
	base      *url.URL
	target    target
	keys      []Key
	endpoints []string
	header    http.Header
}

// Route returns the handler of a route, to be served at the root of a URL.
func (p *Proxy) Route(r Route) (http.Handler, error) {
	// The URL may hold a secret, so no error quotes it.
	base, err := url.Parse(strings.TrimSpace(r.Upstream))
	if err != nil || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("the model's base URL is not valid; write it as https://HOST[:PORT][/PATH]")
	}
	t, err := urlTarget(base)
	if err != nil {
		return nil, fmt.Errorf("the model's base URL is not valid: %w", err)
	}
	t.chosen, t.route, t.plain = true, true, base.Scheme == "http"
	h := &route{proxy: p, base: base, target: t, keys: slices.Clone(r.Keys), endpoints: slices.Clone(r.Endpoints), header: make(http.Header)}

	if len(r.Keys) == 0 || len(r.Endpoints) == 0 {
		return nil, errors.New("a route needs a key and an endpoint")
	}
	for _, key := range r.Keys {
		if _, ok := cleanSecret(key.Real); key.StandIn == "" || !ok && key.Fetch == nil {
			return nil, errBadKey
		}
	}
	for name, values := range r.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, ",")) {
			return nil, errors.New("a header for the model's provider is not valid; write each as NAME: VALUE")
		}
		for _, value := range values {
			h.header.Add(name, value)
		}
	}
	for _, endpoint := range r.Endpoints {
		if method, at, _ := strings.Cut(endpoint, " "); method == "" || !isPlainPath(strings.ReplaceAll(at, "*", "x")) {
			return nil, fmt.Errorf("%q is not an endpoint; write METHOD /PATH", endpoint)
		}
	}
	return h, nil
}

func (h *route) transport() *http.Transport { return h.proxy.transportTo(h.target, true) }

func (h *route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.proxy.clients.guard(http.HandlerFunc(h.serve), w, r)
}

func (h *route) serve(w http.ResponseWriter, r *http.Request) {
	matches := h.matches(r.Header)
	hasKey, listed := len(matches) > 0, h.lists(r)
	var f *failure
	switch {
	case r.Header.Get("Upgrade") != "" && !strings.HasPrefix(r.Header.Get("Upgrade"), "h2c"):
		f = &failure{status: http.StatusUpgradeRequired, subject: "no upgrade", reason: "this route carries plain requests only"}
	case !hasKey && !listed: // agents probe their base URL, which is no cause for alarm
		f = &failure{status: http.StatusNotFound, subject: "not found", reason: "this route serves only the model's API"}
	case !hasKey:
		f = &failure{status: http.StatusUnauthorized, subject: "no key", reason: "the request lacks the stand-in key that this sandbox was given"}
	case !listed:
		f = blocked(h.target, fmt.Sprintf("%.20s %.200s is not part of the model's API, so it does not get the key", r.Method, r.URL.EscapedPath()), "")
		h.proxy.report(h.target, "", f)
	default:
		f = h.forward(w, r, matches)
	}
	if f != nil {
		writeAPIError(w, f)
	}
}

func (h *route) lists(r *http.Request) bool {
	if r.URL.RawPath != "" || !isPlainPath(r.URL.Path) {
		return false
	}
	return slices.ContainsFunc(h.endpoints, func(endpoint string) bool {
		method, pattern, _ := strings.Cut(endpoint, " ")
		match, _ := path.Match(pattern, r.URL.Path)
		return match && method == r.Method
	})
}

// isPlainPath reports whether every server would read the path the same way.
func isPlainPath(p string) bool {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/-_.~:@"
	return strings.HasPrefix(p, "/") && p == path.Clean(p) && strings.Trim(p, safe) == "" && !strings.Contains(p, "..")
}
