package secret

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
)

// ParseHost reads the Host of a Scope.
func ParseHost(text string) (policy.HostPattern, error) {
	host, err := policy.ParseHost(text)
	if err == nil && strings.Contains(host.Host, "*") {
		err = fmt.Errorf("%q is a wildcard, which would send the secret to whoever holds a name under it; list each host by its whole name", text)
	}
	host.Port = cmp.Or(host.Port, 443)
	return host, err
}

// IsLoopback reports whether a normalised host is the machine itself.
func IsLoopback(host string) bool { return host == "localhost" || host == "127.0.0.1" || host == "::1" }

// CheckRequest reports whether pattern can be one of a Scope's Requests.
func CheckRequest(pattern string) error {
	method, path, _ := strings.Cut(pattern, " ")
	validMethod := method == "*" || method != "" && strings.Trim(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") == ""
	if !validMethod || !isUnambiguous(path) || !doublestar.ValidatePattern(path) {
		return fmt.Errorf("%.200q is not a request; write a method in capitals or *, then a path with no query, such as \"GET /repos/*/issues/**\"", pattern)
	}
	return nil
}

// Fits reports whether the scope lists a request's method and path.
func (s *Scope) Fits(r *http.Request) bool {
	if len(s.Requests) == 0 {
		return true
	}
	if !isUnambiguous(r.URL.Path) {
		return false
	}
	// Servers differ on whether %2F separates segments, so both readings must fit.
	unsplit, _ := url.PathUnescape(strings.NewReplacer("%2F", "%00", "%2f", "%00").Replace(r.URL.EscapedPath()))
	return slices.ContainsFunc(s.Requests, func(request string) bool {
		method, pattern, _ := strings.Cut(request, " ")
		if method != "*" && method != r.Method || strings.HasSuffix(pattern, "/*") && strings.HasSuffix(r.URL.Path, "/") {
			return false
		}
		return doublestar.MatchUnvalidated(pattern, r.URL.Path) && doublestar.MatchUnvalidated(pattern, unsplit)
	})
}

// isUnambiguous reports whether no server would take a decoded path for
// another by resolving dots, joining slashes or decoding it again.
func isUnambiguous(path string) bool {
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "//") || strings.ContainsAny(path, `\%?#;`) || strings.ContainsFunc(path, unicode.IsControl) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(path, "/"), func(segment string) bool {
		return segment != "" && strings.Trim(segment, ". ") == ""
	})
}
