package egress

import (
	"context"
	"crypto/subtle"
	"errors"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// A Key pairs what the sandbox holds with what the provider is sent.
type Key struct {
	StandIn string
	Real    string
	// Fetch replaces Real for a login whose token changes. It is called for
	// each request, and the agent sees its error as a 401.
	Fetch func(context.Context) (string, error)
	// Rejected, if set, is told of a value that the provider answered with 401.
	Rejected func(value string)
}

var errBadKey = errors.New("a model key is empty or holds a control character; set it again")

// A keySlot is a place in a request where providers take a key.
type keySlot struct{ header, prefix string }

var keySlots = [...]keySlot{{"Authorization", "Bearer "}, {"X-Api-Key", ""}, {"X-Goog-Api-Key", ""}}

// A keyMatch is a stand-in that a request carries.
type keyMatch struct {
	keySlot
	Key
}

func (h *route) matches(header http.Header) []keyMatch {
	var found []keyMatch
	for _, slot := range keySlots {
		value, n := header.Get(slot.header), len(slot.prefix)
		if len(value) < n || !strings.EqualFold(value[:n], slot.prefix) {
			continue
		}
		for _, key := range h.keys {
			if subtle.ConstantTimeCompare([]byte(value[n:]), []byte(key.StandIn)) == 1 {
				found = append(found, keyMatch{slot, key})
			}
		}
	}
	return found
}

// injectKeys puts the real keys into header, and returns them. Credentials of the
// sandbox's own choosing are taken out.
func injectKeys(ctx context.Context, header http.Header, matches []keyMatch) ([]Key, error) {
	for _, slot := range keySlots {
		header.Del(slot.header)
	}
	var keys []Key
	for _, c := range matches {
		if c.Fetch != nil {
			var err error
			if c.Real, err = c.Fetch(ctx); err != nil {
				return nil, err
			}
		}
		secret, ok := cleanSecret(c.Real)
		if !ok {
			return nil, errBadKey
		}
		header.Set(c.header, c.prefix+secret)
		keys = append(keys, Key{StandIn: c.StandIn, Real: secret, Rejected: c.Rejected})
	}
	return keys, nil
}

// cleanSecret drops the line end that a key read from a file often has.
func cleanSecret(s string) (string, bool) {
	s = strings.TrimSpace(s)
	return s, s != "" && httpguts.ValidHeaderFieldValue(s)
}
