package egress

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
)

// forward sends a request that passed the route's checks, and streams the reply back.
func (h *route) forward(w http.ResponseWriter, r *http.Request, matches []keyMatch) *failure {
	p := h.proxy
	defer p.leave()
	if p.enter() {
		return p.refuseOverLimit(h.target)
	}
	d, f := checkName(p.cfg.Policy(), h.target)
	if f != nil {
		p.report(h.target, "", f)
		return f
	}
	out := p.outgoing(r, h.upstreamURL(r))
	ctx := secret.WithOutside(r.Context(), secret.Outside{Transport: outsideTransport{p}, Run: p.cfg.Run})
	keys, err := injectKeys(ctx, out.Header, matches)
	if err != nil {
		return &failure{status: http.StatusUnauthorized, subject: "no key", reason: err.Error()}
	}
	maps.Copy(out.Header, h.header)
	if h.base.User != nil && out.Header.Get("Authorization") == "" {
		out.Header.Set("Authorization", "Basic "+basicToken(h.base.User))
	}
	held := p.holdReply(out)
	resp, err := h.transport().RoundTrip(out)
	held.wait()
	if err == nil {
		defer resp.Body.Close()
		err = checkReply(resp)
		for _, key := range keys {
			if resp.StatusCode == http.StatusUnauthorized && key.Rejected != nil {
				key.Rejected(key.Real)
			}
		}
	}
	if err != nil {
		f = unreachable(h.target, err)
		f.reason = h.redactor(keys, true).text(f.reason)
	}
	p.report(h.target, d.Reason, f)
	if f == nil {
		stream(w, resp, h.redactor(keys, resp.StatusCode >= http.StatusBadRequest))
	}
	return f
}

func (h *route) upstreamURL(r *http.Request) *url.URL {
	u := *h.base
	u.Path = strings.TrimRight(u.Path, "/") + r.URL.Path
	u.RawPath = strings.TrimRight(h.base.EscapedPath(), "/") + r.URL.Path
	u.RawQuery = strings.Trim(u.RawQuery+"&"+r.URL.RawQuery, "&")
	u.User = nil
	return &u
}

func (h *route) redactor(used []Key, inError bool) *redactor {
	keys := slices.Concat(used, h.keys)
	if h.base.User != nil {
		keys = append(keys, Key{StandIn: "redacted", Real: basicToken(h.base.User)})
	}
	return h.proxy.redactor(h.target, keys, h.header, inError)
}

func checkReply(resp *http.Response) error {
	switch status := resp.StatusCode; {
	case status < http.StatusOK:
		return errors.New("it switched protocols unasked")
	case status/100 == 3 && status != http.StatusNotModified:
		return fmt.Errorf("it answered %d with a redirect to %q, and a key follows no redirect; set the base URL to the final address", status, resp.Header.Get("Location"))
	}
	return decode(resp)
}
