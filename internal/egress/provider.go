package egress

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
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
	header := r.Header.Clone()
	dropHopHeaders(header)
	keys, err := injectKeys(r.Context(), header, matches)
	if err != nil {
		return &failure{status: http.StatusUnauthorized, subject: "no key", reason: err.Error()}
	}
	resp, err := h.transport().RoundTrip(h.outgoing(r, header))
	if err == nil {
		defer resp.Body.Close()
		err = checkReply(resp)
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

func (h *route) outgoing(r *http.Request, header http.Header) *http.Request {
	for _, name := range [...]string{
		"Expect",
		// The reply must be readable and whole, to be searched for keys.
		"Accept-Encoding", "Range",
		// These make some servers pick another endpoint.
		"X-Http-Method", "X-Http-Method-Override", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url", "Forwarded", "X-Forwarded-Host",
	} {
		delete(header, name)
	}
	maps.Copy(header, h.header)
	u := *h.base
	u.Path = strings.TrimRight(u.Path, "/") + r.URL.Path
	u.RawPath = strings.TrimRight(h.base.EscapedPath(), "/") + r.URL.Path
	u.RawQuery = strings.Trim(u.RawQuery+"&"+r.URL.RawQuery, "&")
	if u.User != nil && header.Get("Authorization") == "" {
		header.Set("Authorization", "Basic "+basicToken(u.User))
	}
	u.User = nil
	out := &http.Request{Method: r.Method, URL: &u, Header: header, ContentLength: r.ContentLength}
	if r.ContentLength != 0 {
		out.Body = io.NopCloser(&stickyEOF{r: r.Body})
	}
	return out.WithContext(r.Context())
}

// stickyEOF keeps answering EOF. The server closes a request's body when the
// reply starts, which can be before the transport's last look at it.
type stickyEOF struct {
	r   io.Reader
	err error
}

func (e *stickyEOF) Read(b []byte) (n int, _ error) {
	if e.err == nil {
		n, e.err = e.r.Read(b)
	}
	return n, e.err
}

func checkReply(resp *http.Response) error {
	switch status, encoding := resp.StatusCode, strings.Join(resp.Header.Values("Content-Encoding"), ","); {
	case status < http.StatusOK:
		return errors.New("it switched protocols unasked")
	case status/100 == 3 && status != http.StatusNotModified:
		return fmt.Errorf("it answered %d with a redirect to %q, and a key follows no redirect; set the base URL to the final address", status, resp.Header.Get("Location"))
	case status == http.StatusProxyAuthRequired:
		return fmt.Errorf("the company proxy: %w", upstreamError(status))
	case encoding != "" && encoding != "identity":
		return fmt.Errorf("it answered in the encoding %q, which was not asked for", encoding)
	}
	return nil
}

func stream(w http.ResponseWriter, resp *http.Response, redact *redactor) {
	dropHopHeaders(resp.Header)
	resp.Header.Del("Content-Length") // a stand-in need not be as long as its key
	for name, values := range resp.Header {
		for _, value := range values {
			if !redact.inName(name) {
				w.Header().Add(name, redact.text(value))
			}
		}
	}
	w.WriteHeader(resp.StatusCode)

	flusher := http.NewResponseController(w)
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		_ = flusher.Flush() // a client that is gone cancels the read
		n, err := resp.Body.Read(buf[:])
		ended := errors.Is(err, io.EOF)
		if _, err := w.Write(redact.next(buf[:n], ended)); err != nil || ended {
			return
		}
		if err != nil {
			panic(http.ErrAbortHandler) // so the client sees that the reply is incomplete
		}
	}
}

// writeAPIError answers in the shape whose message the providers' clients show.
func writeAPIError(w http.ResponseWriter, f *failure) {
	type detail struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set(errorHeader, f.Error())
	w.WriteHeader(f.status)
	_ = json.NewEncoder(w).Encode(struct {
		Type  string `json:"type"`
		Error detail `json:"error"`
	}{"error", detail{"usher_error", "usher: " + f.Error()}})
}
