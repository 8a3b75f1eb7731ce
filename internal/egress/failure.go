package egress

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/printable"
)

// errorHeader repeats a failure's text, as few clients show the body of a
// refused CONNECT. It is removed from servers' replies so they cannot forge it.
const errorHeader = secret.ErrorHeader

// A failure says why a request was not served.
type failure struct {
	status  int
	subject string // what happened, such as "example.com:443 is blocked"
	reason  string
	hint    string
	cause   error
	wants   *target // what a rule would have to allow, if that is all that is missing
}

// Error returns one printable line, whatever a peer put into the parts.
func (f *failure) Error() string {
	text := f.subject + ": " + f.reason
	if f.hint != "" {
		text += "; " + f.hint
	}
	return printable.LineOf(text, 2048)
}

// statusText names usher, for clients that show only the status line.
func (f *failure) statusText() string { return http.StatusText(f.status) + " (usher)" }

// refused is true for usher's own refusals, and false for network errors.
func (f *failure) refused() bool {
	return f.status != http.StatusBadGateway && f.status != http.StatusGatewayTimeout
}

func badRequest(reason string) *failure {
	return &failure{status: http.StatusBadRequest, subject: "bad proxy request", reason: reason}
}

func blocked(t target, reason, hint string) *failure {
	return &failure{status: http.StatusForbidden, subject: t.String() + " is blocked", reason: reason, hint: hint}
}

func unreachable(t target, err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{status: http.StatusBadGateway, subject: t.String() + " cannot be reached", reason: err.Error(), cause: err}
	if dns, ok := errors.AsType[*net.DNSError](err); ok {
		f.reason = "looking up " + dns.Name + ": " + dns.Err // without the name server's address
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		f.hint = "if that is your company's, name its certificate in SSL_CERT_FILE or NODE_EXTRA_CA_CERTS outside"
	}
	if netErr, ok := errors.AsType[net.Error](err); ok && netErr.Timeout() {
		f.status = http.StatusGatewayTimeout
	}
	return f
}

// refuseOverLimit reports and returns the refusal of a client that is one too many.
func (p *Proxy) refuseOverLimit(t target) *failure {
	f := &failure{
		status:  http.StatusServiceUnavailable,
		subject: t.String() + " must wait",
		reason:  fmt.Sprintf("the sandbox is at its limit of %d open connections", p.limit),
		hint:    "close some and try again",
	}
	p.report(t, "", f)
	return f
}

func (p *Proxy) report(t target, why string, f *failure) { p.cfg.Report(newEvent(t, why, f)) }

// newEvent describes a decision: why it was allowed, and what went wrong if anything.
func newEvent(t target, why string, f *failure) Event {
	e := Event{Host: t.host, Port: t.port, Allowed: true, Reason: why}
	if f != nil && f.refused() {
		e.Allowed, e.Reason, e.Hint = false, printable.Line(f.reason), f.hint
	} else if f != nil {
		e.Reason += ", but it cannot be reached: " + printable.Line(f.reason)
	}
	return e
}
