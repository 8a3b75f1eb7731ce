package egress

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/usher/usher/internal/policy/secret"
)

// A heldSecret is a secret with the values that it has had.
type heldSecret struct {
	secret.Secret

	mu   sync.Mutex
	sent []Key // oldest first
}

// remember keeps a value for redaction: a host may quote it in any later reply.
func (s *heldSecret) remember(key Key) {
	const maxRemembered = 16
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sent = append(slices.DeleteFunc(s.sent, func(old Key) bool { return old.Real == key.Real }), key)
	s.sent = s.sent[max(0, len(s.sent)-maxRemembered):]
}

// keys returns every text that must not come back, with its replacement.
func (s *heldSecret) keys() []Key {
	var keys []Key
	if s.Known != nil {
		for _, value := range s.Known() {
			keys = append(keys, Key{StandIn: s.StandIn, Real: value})
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(keys, s.sent...)
}

// swap puts the value in place of the stand-in. It returns the value, and
// each encoding of it that was sent.
func (s *heldSecret) swap(ctx context.Context, header http.Header) (string, []Key, error) {
	value, err := s.Value(ctx)
	if err != nil {
		return "", nil, err
	}
	value, ok := cleanSecret(value)
	if !ok {
		return "", nil, fmt.Errorf("its value is empty or holds a control character; correct it outside (%s)", s.Source)
	}
	sent := []Key{{StandIn: s.StandIn, Real: value}}
	s.remember(sent[0])
	for name, lines := range header {
		if !secret.IsSwappedIn(name) {
			continue
		}
		for i, line := range lines {
			login, isBasic := secret.DecodeBasic(line)
			if !isBasic || !strings.Contains(login, s.StandIn) {
				lines[i] = strings.ReplaceAll(line, s.StandIn, value)
				continue
			}
			if _, password, _ := strings.Cut(login, ":"); s.User != nil && password == s.StandIn {
				user, err := s.User(ctx)
				if err != nil {
					return "", nil, err
				}
				login = user + ":" + password
			}
			token := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, s.StandIn, value)))
			lines[i] = "Basic " + token
			sent = append(sent, Key{StandIn: line[len("Basic "):], Real: token})
			s.remember(sent[len(sent)-1])
		}
	}
	for name, values := range s.Header {
		header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	return value, sent, nil
}

// otherCredential names the header or query parameter in which a request has
// a credential besides these stand-ins, or returns "". With one of its own, a
// sandbox could upload to someone else's account on the same host.
func otherCredential(r *http.Request, standIns []string) string {
	for name, lines := range r.Header {
		if isCredentialHeader(name) && slices.ContainsFunc(lines, func(line string) bool { return !holdsOnly(line, standIns) }) {
			return "the header " + name
		}
	}
	for pair := range strings.FieldsFuncSeq(r.URL.RawQuery, func(c rune) bool { return c == '&' || c == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name)
		switch strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(name)) {
		case "key", "apikey", "token", "accesstoken", "privatetoken", "oauthtoken", "authtoken", "clientsecret", "xamzcredential":
			return "the query parameter " + name
		}
	}
	return ""
}

func isCredentialHeader(name string) bool {
	name = strings.ToLower(strings.ReplaceAll(name, "_", "-"))
	if name == "proxy-authorization" { // never forwarded
		return false
	}
	return slices.ContainsFunc([]string{
		"authorization", "cookie", "token", "secret", "password", "-auth", "apikey", "api-key", "auth-key", "access-key", "subscription-key",
	}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// holdsOnly reports whether a header's value is empty, or is a stand-in with
// no more than a scheme or a user name around it.
func holdsOnly(line string, standIns []string) bool {
	if login, isBasic := secret.DecodeBasic(line); isBasic {
		line = login
		if _, password, _ := strings.Cut(login, ":"); slices.Contains(standIns, password) {
			return true
		}
	}
	const maxAround = 16 // too short for a second key
	rest := line
	for _, standIn := range standIns {
		rest = strings.ReplaceAll(rest, standIn, "")
	}
	return line == "" || rest != line && len(rest) <= maxAround
}
