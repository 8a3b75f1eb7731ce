package secret

import (
	"encoding/base64"
	"net/http"
	"strings"
)

// IsSwappedIn is false for the headers that servers store, show to others or
// answer in pieces. No credential goes in those.
func IsSwappedIn(name string) bool {
	return !strings.HasPrefix(name, "Content-") && !strings.HasPrefix(name, "Accept") && !strings.HasPrefix(name, "Access-Control-") &&
		name != "User-Agent" && name != "Referer" && name != "Origin"
}

// DecodeBasic returns the USER:PASSWORD in a header's value.
func DecodeBasic(line string) (string, bool) {
	scheme, token, _ := strings.Cut(line, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return "", false
	}
	login, err := base64.StdEncoding.DecodeString(strings.TrimSpace(token))
	return string(login), err == nil
}

// Carries reports whether the proxy would find a stand-in in the headers.
func Carries(header http.Header, standIn string) bool {
	for name, lines := range header {
		for _, line := range lines {
			login, _ := DecodeBasic(line)
			if IsSwappedIn(name) && (strings.Contains(line, standIn) || strings.Contains(login, standIn)) {
				return true
			}
		}
	}
	return false
}
