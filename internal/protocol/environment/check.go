package environment

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/policy"
)

func oneOf(words ...string) func(string) error {
	return func(s string) error {
		if slices.Contains(words, s) {
			return nil
		}
		return fmt.Errorf("%s is not one of %s", quote(s), strings.Join(words, ", "))
	}
}

// checkModel admits only what cannot become a flag or a line of configuration.
func checkModel(s string) error {
	if !isWord(s, "._-:/@+[]") || len(s) > 128 {
		return fmt.Errorf("%s is not a model's name: use at most 128 letters, digits and . _ - : / @ + [ ], starting with a letter or digit", quote(s))
	}
	return nil
}

func checkEffort(s string) error { return oneOf("low", "medium", "high", "xhigh", "max")(s) }

func checkMode(s string) error {
	if s == "firejail" || s == "container" || s == "managed" {
		return nil // part of the format; Confinement refuses them
	}
	return oneOf(string(ModeWorkspace), string(ModeReadOnly), string(ModeBwrap), string(ModeNone))(s)
}

func badTrust(s string) error {
	return fmt.Errorf("%s is not a trust that usher enforces; write %q, or leave the key out and set a mode", quote(s), TrustPublic)
}

func checkHost(s string) error {
	if len(s) > 1024 {
		return fmt.Errorf("%s is too long for a host", quote(s))
	}
	_, err := policy.ParseHost(s)
	return err
}

func checkPath(s string) error {
	switch {
	case len(s) > 4096 || strings.ContainsFunc(s, unicode.IsControl):
		return fmt.Errorf("%s is not a path", quote(s))
	case strings.HasPrefix(s, "$") || strings.Contains(s, "${"):
		return fmt.Errorf("variables are not expanded in %s; write ~ or the whole path", quote(s))
	case strings.HasPrefix(s, "~") && s != "~" && !strings.HasPrefix(s, "~/"):
		return fmt.Errorf("only ~ and ~/ are expanded; write %s in full", quote(s))
	case len(s) > 2 && s[1] == ':' && (s[2] == '\\' || s[2] == '/'):
		return fmt.Errorf("%s is a Windows path; write it as this system does", quote(s))
	case strings.Contains(s, "*"):
		return fmt.Errorf("patterns are not expanded in %s; name the directory", quote(s))
	}
	return nil
}

func checkProviderID(s string) error {
	if !isWord(s, "_-") {
		return fmt.Errorf("%s is not an id: use letters, digits, - and _, starting with a letter or digit", quote(s))
	}
	return nil
}

func checkBaseURL(s string) error {
	if u, err := url.Parse(s); err != nil || origin(u) == "" || strings.ContainsAny(s, "?#$") {
		return errors.New("write an http or https URL with no user, query, fragment or variable")
	}
	return nil
}

func checkKeyFile(s string) error {
	if !anchored(s) {
		return errors.New("write the absolute path of the file that holds the key")
	}
	return checkPath(s)
}

// anchored reports whether a path means the same from any directory.
func anchored(s string) bool { return path.IsAbs(s) || s == "~" || strings.HasPrefix(s, "~/") }

// endpoint returns the host and port that an http or https URL leads to.
func endpoint(u *url.URL) (policy.HostPattern, error) {
	port := u.Port()
	switch {
	case u.User != nil || u.Scheme != "http" && u.Scheme != "https" || strings.Contains(u.Host, "*"):
		return policy.HostPattern{}, errors.New("it is not a plain http or https URL")
	case port == "" && u.Scheme == "http":
		port = "80"
	case port == "":
		port = "443"
	}
	return policy.ParseHost(net.JoinHostPort(u.Hostname(), port))
}

// origin returns the one spelling of a URL's scheme, host and port, or "".
func origin(u *url.URL) string {
	host, err := endpoint(u)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + host.String()
}

// SameOrigin reports whether two http or https URLs, neither naming a user,
// have the same scheme, host and port.
func SameOrigin(a, b *url.URL) bool { return origin(a) != "" && origin(a) == origin(b) }
