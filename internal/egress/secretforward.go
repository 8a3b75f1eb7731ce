package egress

import (
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// forward sends a request to the host with the values of the secrets that it
// uses, and relays the reply. One that is not inScope needs an ordinary rule.
func (h *secretHost) forward(w http.ResponseWriter, r *http.Request, inScope bool, used []*heldSecret) {
	p, t := h.proxy, h.target
	t.chosen, t.plain = inScope, isPlain(r)
	d, f := checkName(p.cfg.Policy(), t)
	if f != nil {
		h.refuse(w, f)
		return
	}
	out := h.outgoing(r, t)
	var sent []Key
	values := make([]string, len(used))
	for i, s := range used {
		value, keys, err := s.swap(r.Context(), out.Header)
		if err != nil {
			reason := p.redactor(t, sent, nil, true).text(err.Error())
			h.refuse(w, &failure{status: http.StatusUnauthorized, subject: "no value for " + s.Name, reason: "the secret " + s.Name + " has no value: " + reason})
			return
		}
		values[i], sent = value, append(sent, keys...)
	}
	extra := make(http.Header)
	for _, s := range used {
		maps.Copy(extra, s.Header)
	}

	held := p.holdReply(out)
	resp, err := p.transportTo(t, r.ProtoMajor > 1).RoundTrip(out)
	held.wait()
	if err == nil {
		defer resp.Body.Close()
		if r.ProtoMajor > resp.ProtoMajor {
			h.noHTTP2.Store(true)
		}
		err = checkUpgrade(out, resp)
	}
	if err == nil {
		err = decode(resp)
	}
	if err != nil {
		f = unreachable(t, err)
		f.reason = p.redactor(t, sent, extra, true).text(f.reason)
	}
	event := newEvent(t, d.Reason, f)
	event.Secret = namesOf(used)
	p.cfg.Report(event)
	if f != nil {
		writeAPIError(w, f)
		return
	}

	for i, s := range used {
		if resp.StatusCode == http.StatusUnauthorized && s.Rejected != nil {
			s.Rejected(values[i])
		}
	}
	if len(used) > 0 || onlyForSecrets(d) {
		resp.Header.Del("Set-Cookie") // a session is a credential with no rules on it
	}
	redact := p.redactor(t, sent, extra, resp.StatusCode >= http.StatusBadRequest)
	if resp.StatusCode == http.StatusSwitchingProtocols {
		p.relayWebSocket(w, resp, redact, held)
	} else {
		stream(w, resp, redact)
	}
}

// outgoing returns the request to send, which still holds the stand-ins.
func (h *secretHost) outgoing(r *http.Request, t target) *http.Request {
	u := &url.URL{Scheme: "https", Host: t.String(), Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	if t.plain {
		u.Scheme = "http"
	}
	out := h.proxy.outgoing(r, u)
	if h.isNamedBy(r.Host) {
		out.Host = r.Host // a signature may cover its spelling
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers") {
		out.Header.Set("Te", "trailers") // gRPC needs it
	}
	if strings.EqualFold(upgradeOf(r.Header), "websocket") {
		setUpgrade(out.Header, "websocket")
		out.Header.Del("Sec-Websocket-Extensions") // compressed frames could not be redacted
	}
	return out
}

func checkUpgrade(req *http.Request, resp *http.Response) error {
	if resp.StatusCode >= http.StatusOK {
		return nil
	}
	if upgradeOf(req.Header) == "" || !strings.EqualFold(upgradeOf(resp.Header), "websocket") || resp.Header.Get("Sec-Websocket-Extensions") != "" {
		return errors.New("it switched protocols unasked")
	}
	return nil
}
