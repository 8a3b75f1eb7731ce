// Package secret describes a credential that a sandbox can use and never see.
// The sandbox holds a stand-in, and the proxy swaps in the value on the way out.
package secret

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Secret is a value, its stand-in, and the requests that it is for.
type Secret struct {
	Name    string // a variable, a file or a remote, for explain and the log
	Source  string // who declared it
	StandIn string
	// Value is called for each request that carries the stand-in.
	Value func(context.Context) (string, error)
	// Header is added to each such request. Its values may be secret too.
	Header http.Header
	Scopes []Scope

	// The rest is optional.
	Variable string   // set to the stand-in inside
	Files    []string // absolute paths that hold the value, which are hidden
	AtLaunch bool     // the launch fails unless Value succeeds
	// User replaces the user name where the stand-in is the password of Basic auth.
	User func(context.Context) (string, error)
	// Known returns values to redact from replies even if they were never sent.
	Known func() []string
	// Rejected is called when a host answers a value with 401.
	Rejected func(value string)
}

// MinStandIn is the length below which a stand-in could occur by chance.
const MinStandIn = 16

// NewStandIn returns a random stand-in. Some clients look at a key's prefix.
func NewStandIn(prefix string) string { return prefix + "usher" + rand.Text() }

// Fixed returns the Value of a secret that never changes.
func Fixed(value string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) { return value, nil }
}

// NoValue returns the error for a Value that failed before any request.
func (s *Secret) NoValue(cause error) error {
	return fmt.Errorf("%s: the secret %s has no value: %w", s.Source, s.Name, cause)
}

// Check returns an error that names what is wrong with the declaration.
func (s *Secret) Check() error {
	if s.Value == nil || len(s.StandIn) < MinStandIn {
		return fmt.Errorf("the secret %s needs a value, and a stand-in of at least %d characters", s.Name, MinStandIn)
	}
	for name, values := range s.Header {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, ",")) {
			return fmt.Errorf("a header of the secret %s is not valid; write each as NAME: VALUE", s.Name)
		}
	}
	for _, scope := range s.Scopes {
		if _, err := ParseHost(scope.Host); err != nil {
			return err
		}
		for _, pattern := range scope.Requests {
			if err := CheckRequest(pattern); err != nil {
				return err
			}
		}
	}
	return nil
}

// A Scope is a set of requests to one host.
type Scope struct {
	Host string // an exact HOST[:PORT]; the port defaults to 443
	// Requests are patterns such as "POST /v1/messages". In a path, * stands
	// for one segment and ** for any number. With none, every request fits.
	Requests []string
	// Summary says, for explain, what a Filter lets through.
	Summary string
	// Filter, if set, sees each request that fits, with or without the stand-in.
	// It answers by itself or calls next, which swaps, forwards and redacts.
	Filter func(next http.Handler) http.Handler
}
