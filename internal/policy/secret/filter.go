package secret

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
)

// NewRequest is for a Filter that sends only what it has checked. It returns a
// request to r's server with only the named headers of r, as servers obey
// others that override the method, path or user.
func NewRequest(r *http.Request, method, path, query string, headers ...string) *http.Request {
	out := r.Clone(r.Context())
	out.Method = method
	out.URL = &url.URL{Scheme: r.URL.Scheme, Host: r.URL.Host, Path: path, RawQuery: query}
	out.RequestURI = out.URL.RequestURI()
	out.Header, out.Trailer, out.TransferEncoding = http.Header{}, nil, nil
	out.Body, out.ContentLength = http.NoBody, 0
	for _, name := range append([]string{"User-Agent"}, headers...) {
		if value := r.Header.Get(name); value != "" {
			out.Header.Set(name, value)
		}
	}
	return out
}

// SetBody gives a request a body that is known in full.
func SetBody(r *http.Request, body []byte) {
	r.Body, r.ContentLength = http.NoBody, int64(len(body))
	if len(body) > 0 {
		r.Body = io.NopCloser(bytes.NewReader(body))
	}
}

const maxReply = 1 << 20

// A Reply keeps the first mebibyte of the answer to a Filter's own request.
type Reply struct {
	Status int
	Body   []byte
	header http.Header
}

// Header implements http.ResponseWriter.
func (r *Reply) Header() http.Header {
	if r.header == nil {
		r.header = http.Header{}
	}
	return r.header
}

// WriteHeader implements http.ResponseWriter.
func (r *Reply) WriteHeader(status int) {
	if r.Status < http.StatusOK {
		r.Status = status
	}
}

func (r *Reply) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	r.Body = append(r.Body, p[:min(len(p), maxReply-len(r.Body))]...)
	return len(p), nil
}

// Flush implements http.Flusher.
func (r *Reply) Flush() {}
