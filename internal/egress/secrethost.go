package egress

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/printable"
)

// A secretHost serves the requests to one host and port that secrets are for.
type secretHost struct {
	proxy    *Proxy
	target   target
	ctx      context.Context // carries a secret.Outside
	scopes   []scope
	handler  http.Handler // the scopes' filters, and then send
	requests atomic.Int64
	// Once the host itself has declined HTTP/2, clients get what they would outside.
	noHTTP2                atomic.Bool
	http2First, http1First *tls.Config
}

type scope struct {
	secret.Scope
	secret *heldSecret
}

// FetchSecrets gets the values that must be there at launch. From then on they
// are redacted, even before they are first sent.
func (p *Proxy) FetchSecrets() error {
	ctx := secret.WithOutside(p.clients.ctx, secret.Outside{Transport: outsideTransport{p}, Run: p.cfg.Run})
	for _, s := range p.secrets {
		if !s.AtLaunch {
			continue
		}
		value, err := s.Value(ctx)
		if err != nil {
			return s.NoValue(err)
		}
		s.remember(Key{StandIn: s.StandIn, Real: value})
	}
	return nil
}

// addSecrets sorts the secrets by host, and makes the authority for those hosts.
func (p *Proxy) addSecrets() (err error) {
	p.secretHosts = make(map[target]*secretHost)
	var names []string
	for _, declared := range p.cfg.Secrets {
		if err := declared.Check(); err != nil {
			return err
		}
		held := &heldSecret{Secret: declared}
		p.secrets = append(p.secrets, held)
		for _, s := range declared.Scopes {
			at, _ := secret.ParseHost(s.Host) // Check has read it
			t := target{host: at.Host, port: at.Port}
			if p.secretHosts[t] == nil {
				p.secretHosts[t] = p.newSecretHost(t)
			}
			p.secretHosts[t].scopes = append(p.secretHosts[t].scopes, scope{s, held})
			names = append(names, t.host)
			if secret.IsLoopback(t.host) {
				names = append(names, "localhost", loopback.String())
			}
		}
	}
	for _, h := range p.secretHosts {
		for _, s := range slices.Backward(h.scopes) {
			h.handler = s.filter(h.handler)
		}
	}
	p.authority, err = newAuthority(names)
	return err
}

func (p *Proxy) newSecretHost(t target) *secretHost {
	h := &secretHost{proxy: p, target: t}
	h.handler = http.HandlerFunc(h.send)
	h.http2First = &tls.Config{GetCertificate: h.certificate, NextProtos: []string{"h2", "http/1.1"}}
	h.http1First = &tls.Config{GetCertificate: h.certificate, NextProtos: []string{"http/1.1", "h2"}}
	h.ctx = secret.WithOutside(p.clients.ctx, secret.Outside{
		Transport: outsideTransport{p},
		Report:    func(reason, hint string) { p.report(t, "", blocked(t, reason, hint)) },
		Log: func(e secret.Entry) {
			p.cfg.Report(Event{Host: t.host, Port: t.port, Allowed: e.Allowed, Message: printable.Line(e.Message), Push: e.Push})
		},
		HostAllowed: func() bool { return !h.onlyForSecrets() },
		Run:         p.cfg.Run,
	})
	return h
}

// filter returns next, behind the scope's Filter for the requests that fit.
func (s scope) filter(next http.Handler) http.Handler {
	if s.Filter == nil {
		return next
	}
	filtered := s.Filter(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.Fits(r) {
			filtered.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func (h *secretHost) checkPolicy() *failure {
	if d := h.proxy.decide(h.target); !d.Allowed {
		return blocked(h.target, d.Reason, d.Hint)
	}
	return nil
}

func (h *secretHost) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.proxy.clients.guard(http.HandlerFunc(h.serve), w, r)
}

func (h *secretHost) serve(w http.ResponseWriter, r *http.Request) {
	p := h.proxy
	h.requests.Add(1)
	if r.ProtoMajor > 1 { // one connection carries many requests at once
		defer p.leave()
		if p.enter() {
			writeAPIError(w, p.refuseOverLimit(h.target))
			return
		}
	}
	switch f := h.checkPolicy(); {
	case f != nil:
		h.refuse(w, f)
	case !h.isNamedBy(r.Host) || r.Method == http.MethodConnect || r.URL.Opaque != "":
		f = blocked(h.target, fmt.Sprintf("a request on this connection is for %.100q", r.Host), "connect to that host itself")
		f.status = http.StatusMisdirectedRequest
		h.refuse(w, f)
	case isPlain(r) && !secret.IsLoopback(h.target.host):
		// The value must not travel in the clear, so this is an ordinary request.
		h.forward(w, r, false, nil)
	case r.Method == AskMethod:
		h.answer(w, r)
	default:
		h.handler.ServeHTTP(w, r)
	}
}

// isNamedBy reports whether a Host header means this host. A server that holds
// several sites would otherwise hand the secret to another.
func (h *secretHost) isNamedBy(header string) bool {
	u := url.URL{Host: header}
	name, err := policy.NormalHost(u.Hostname())
	if err != nil || u.Port() != "" && u.Port() != fmt.Sprint(h.target.port) {
		return false
	}
	return name == h.target.host || secret.IsLoopback(name) && secret.IsLoopback(h.target.host)
}

func (h *secretHost) refuse(w http.ResponseWriter, f *failure) {
	h.proxy.report(h.target, "", f)
	writeAPIError(w, f)
}

// answer tells usher verify whether the request's headers hold a stand-in
// that this host's requests would have swapped.
func (h *secretHost) answer(w http.ResponseWriter, r *http.Request) {
	if !slices.ContainsFunc(h.scopes, func(s scope) bool { return secret.Carries(r.Header, s.secret.StandIn) }) {
		writeAPIError(w, blocked(h.target, "the request holds no stand-in for this host", ""))
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

// send decides which secrets a request gets, and forwards it.
func (h *secretHost) send(w http.ResponseWriter, r *http.Request) {
	var used []*heldSecret
	var standIns []string
	fits := false
	for _, s := range h.scopes {
		if !s.Fits(r) {
			continue
		}
		fits = true
		if !slices.Contains(standIns, s.secret.StandIn) && secret.Carries(r.Header, s.secret.StandIn) {
			used, standIns = append(used, s.secret), append(standIns, s.secret.StandIn)
		}
	}
	request := fmt.Sprintf("%.20s %.200s", r.Method, r.URL.EscapedPath())
	for _, s := range h.scopes {
		if !slices.Contains(standIns, s.secret.StandIn) && secret.Carries(r.Header, s.secret.StandIn) {
			reason := fmt.Sprintf("%s is not among the requests that the secret %s is for (%s)", request, s.secret.Name, s.secret.Source)
			h.refuse(w, blocked(h.target, reason, "usher explain lists them"))
			return
		}
	}
	other := otherCredential(r, standIns)
	if h.onlyForSecrets() && (!fits || other != "") {
		reason := request + " is not among the requests that it is for"
		if other != "" {
			reason = "the request has another credential in " + other
		}
		reason = "it is open only for the secret " + namesOf(h.secrets()) + ", and " + reason
		h.refuse(w, blocked(h.target, reason, h.proxy.cfg.Policy().AllowHostHint(h.target.host, h.target.port)))
		return
	}
	h.forward(w, r, fits && other == "", used)
}

func (h *secretHost) onlyForSecrets() bool {
	return onlyForSecrets(h.proxy.cfg.Policy().CanConnect(h.target.host, h.target.port))
}

func onlyForSecrets(d policy.Decision) bool { return d.Rule != nil && d.Rule.Kind == policy.Secret }

func (h *secretHost) secrets() []*heldSecret {
	var all []*heldSecret
	for _, s := range h.scopes {
		all = append(all, s.secret)
	}
	return all
}

func namesOf(secrets []*heldSecret) string {
	var names []string
	for _, s := range secrets {
		names = append(names, s.Name)
	}
	return strings.Join(slices.Compact(names), ", ")
}
