package secret

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Looks reports whether a setting or a variable seems to hold a secret, by its
// name or by its value.
func Looks(name, value string) bool {
	if _, err := strconv.ParseBool(value); err == nil || value == "" || strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/") {
		return false
	}
	if u, err := url.Parse(value); err == nil && u.Host != "" && (u.User != nil || u.RawQuery != "") {
		return true
	}
	return LooksByName(name) || slices.ContainsFunc(strings.FieldsFunc(value, notAlphanumeric), isRandom)
}

// LooksByName reports whether a name, such as GITHUB_TOKEN or apiKey, is one
// that a secret would have.
func LooksByName(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), notAlphanumeric)
	if len(words) == 0 || slices.Contains([]string{"MS", "TTL", "TIMEOUT", "LIMIT", "BUDGET"}, words[len(words)-1]) {
		return false
	}
	endings := []string{"KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "AUTHORIZATION", "BEARER", "COOKIE", "CREDENTIAL", "CREDENTIALS"}
	return slices.ContainsFunc(words, func(word string) bool {
		return slices.Contains([]string{"PAT", "PASS", "AUTH", "DSN", "JWT", "SIG"}, word) ||
			slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	})
}

func isRandom(run string) bool {
	return len(run) >= 20 && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
}

func notAlphanumeric(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
