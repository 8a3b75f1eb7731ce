package gitremote

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// An Address is a repository as it is reached over HTTPS.
type Address struct {
	User string // the account that the URL names, if any
	Host string // normalised, with a port unless that is 443
	Path string // with a slash at its start and none at its end
}

// forges are the hosts on which an SSH path and an HTTPS path are known to
// name the same repository.
var forges = []string{"github.com", "gitlab.com", "bitbucket.org", "codeberg.org"}

// ParseAddress reads a remote's URL. Its errors never quote the URL, which may
// hold a password.
func ParseAddress(raw string) (Address, error) {
	if host, rest, ok := strings.Cut(raw, ":"); ok && !strings.Contains(host, "/") && !strings.HasPrefix(rest, "//") && !strings.HasPrefix(rest, ":") {
		raw = "ssh://" + host + "/" + strings.TrimPrefix(rest, "/") // as scp writes it
	}
	u, err := url.Parse(raw)
	if err != nil || u.Host == "" {
		return Address{}, errors.New("its URL does not start with https://")
	}
	host, err := policy.ParseHost(u.Host)
	if err != nil || strings.Contains(host.Host, "*") {
		return Address{}, errors.New("its URL has no valid host")
	}
	a := Address{Path: strings.TrimRight(u.Path, "/")}
	switch u.Scheme {
	case "https":
		if _, has := u.User.Password(); has || looksLikeToken(u.User.Username()) {
			return Address{}, errors.New("its URL holds a password or token, which a sandbox can read; keep that in a credential helper")
		}
		a.User = u.User.Username()
	case "ssh":
		if !slices.Contains(forges, host.Host) || cmp.Or(host.Port, 22) != 22 {
			return Address{}, fmt.Errorf("it is reached over SSH, where usher cannot limit what a key does, and its HTTPS form on %s is not known", host.Host)
		}
		host.Port = 0
	default:
		return Address{}, errors.New("its URL does not start with https://, and a login is sent over nothing else")
	}
	if host.Port == 443 {
		host.Port = 0
	}
	a.Host = host.String()
	if u.RawQuery != "" || u.Fragment != "" || a.Path != "" && path.Clean(a.Path) != a.Path || strings.ContainsAny(a.Path, "*?[]{}#;%\\") {
		return Address{}, errors.New("its URL has more than a plain path after the host")
	}
	return a, nil
}

// looksLikeToken knows the forges' tokens, which also work as a user name.
func looksLikeToken(user string) bool {
	prefixes := []string{"ghp_", "gho_", "ghu_", "ghs_", "github_pat_", "glpat-"}
	return isObjectID(user) || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(user, prefix) })
}

func (a Address) String() string {
	u := url.URL{Scheme: "https", Host: a.Host, Path: a.Path}
	if a.User != "" {
		u.User = url.User(a.User)
	}
	return u.String()
}

// Bare returns the path without the ending .git, which forges take as optional.
func (a Address) Bare() string { return strings.TrimSuffix(a.Path, ".git") }

// SameRepository reports whether two addresses differ only in their spelling.
func (a Address) SameRepository(b Address) bool { return a.Host == b.Host && a.Bare() == b.Bare() }
