package egress

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/usher/usher/internal/policy/secret"
)

// outgoing returns a copy of r for u, whose reply can be searched for secrets.
func (p *Proxy) outgoing(r *http.Request, u *url.URL) *http.Request {
	header := r.Header.Clone()
	dropHopHeaders(header)
	for _, name := range [...]string{
		"Expect",
		// The reply must be readable and whole.
		"Accept-Encoding", "Range", "If-Range",
		// These make some servers pick another endpoint.
		"X-Http-Method", "X-Http-Method-Override", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url", "Forwarded", "X-Forwarded-Host",
	} {
		delete(header, name)
	}
	if httpguts.HeaderValuesContainsToken(r.Header["Accept-Encoding"], "gzip") {
		header.Set("Accept-Encoding", "gzip")
	}
	if header["User-Agent"] == nil {
		header.Set("User-Agent", "") // or Go would add its own
	}
	out := &http.Request{Method: r.Method, URL: u, Header: header, ContentLength: r.ContentLength}
	if r.ContentLength != 0 && r.Body != nil {
		out.Body = io.NopCloser(&requestBody{group: p.clients, r: r.Body})
	}
	return out.WithContext(r.Context())
}

// A requestBody is read by a goroutine of the transport's. It keeps answering
// EOF, as the server may close the body before the transport's last look at it.
type requestBody struct {
	group *group
	r     io.Reader
	err   error
}

func (b *requestBody) Read(p []byte) (n int, _ error) {
	if b.err == nil {
		b.err = b.group.catch(func() (err error) {
			n, err = b.r.Read(p)
			return err
		})
	}
	return n, b.err
}

// decode makes a reply's body plain text, or says why it cannot be passed on.
func decode(resp *http.Response) error {
	switch encoding := strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ",")); {
	case resp.StatusCode == http.StatusProxyAuthRequired:
		return fmt.Errorf("the company proxy: %w", upstreamError(resp.StatusCode))
	case encoding == "" || encoding == "identity":
	case encoding == "gzip":
		resp.Header.Del("Content-Encoding")
		resp.Header.Del("Content-Length")
		resp.Body, resp.ContentLength = &gzipBody{ReadCloser: resp.Body}, -1
	default:
		return fmt.Errorf("it answered in the encoding %q, which was not asked for", resp.Header.Get("Content-Encoding"))
	}
	return nil
}

// A gzipBody reads nothing until it is read, so the reply's head is not delayed.
type gzipBody struct {
	io.ReadCloser
	plain *gzip.Reader
}

func (b *gzipBody) Read(p []byte) (_ int, err error) {
	if b.plain == nil {
		if b.plain, err = gzip.NewReader(b.ReadCloser); err != nil {
			return 0, err
		}
	}
	return b.plain.Read(p)
}

// stream passes a reply on as it comes, redacted.
func stream(w http.ResponseWriter, resp *http.Response, redact *redactor) {
	resp.Header.Del("Accept-Ranges")
	if resp.Request.Method != http.MethodHead {
		resp.Header.Del("Content-Length") // a stand-in need not be as long as its value
	}
	w.Header()["Content-Type"] = nil // or Go would guess one
	redact.copyHeader(w.Header(), resp.Header, "")
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex() // a server may answer while the upload goes on
	w.WriteHeader(resp.StatusCode)
	if resp.ContentLength < 0 {
		_ = control.Flush()
	}
	buf := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buf)
	for {
		n, err := resp.Body.Read(buf[:])
		ended := errors.Is(err, io.EOF)
		if _, err := w.Write(redact.next(buf[:n], ended)); err != nil {
			return
		}
		if ended {
			redact.copyHeader(w.Header(), resp.Trailer, http.TrailerPrefix)
			return
		}
		if err != nil {
			panic(http.ErrAbortHandler) // so the client sees that the reply is incomplete
		}
		_ = control.Flush() // a client that is gone cancels the read
	}
}

func writeAPIError(w http.ResponseWriter, f *failure) {
	w.Header().Set(errorHeader, f.Error())
	secret.WriteError(w, f.status, f.Error())
}
