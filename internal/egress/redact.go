package egress

import (
	"bytes"
	"net/url"
	"slices"
	"strings"
)

// Local model servers take any word as a key, such as "ollama". Replacing that
// in the model's answer would corrupt it, so short keys count only in errors.
const (
	shortestSecret        = 16
	shortestSecretInError = 4
)

// A redactor replaces secrets in a text that arrives in pieces.
type redactor struct {
	swaps []swap // longest secret first, as one may contain another
	held  []byte
}

type swap struct{ secret, with []byte }

// redactor returns one for the keys that a request used, and the route's other secrets.
func (h *route) redactor(used []Key, inError bool) *redactor {
	keys := slices.Concat(used, h.keys)
	users := []*url.Userinfo{h.base.User}
	if via, _ := h.proxy.upstreams().proxyFor(h.target); via != nil {
		users = append(users, via.user)
	}
	for _, user := range users {
		if user != nil {
			keys = append(keys, Key{StandIn: "redacted", Real: basicToken(user)})
		}
	}
	if !inError {
		return newRedactor(keys, shortestSecret)
	}
	for _, values := range h.header { // not all are secret, so answers keep them
		for _, value := range values {
			keys = append(keys, Key{StandIn: "redacted", Real: value[strings.LastIndexByte(value, ' ')+1:]}) // without a "Bearer"
		}
	}
	return newRedactor(keys, shortestSecretInError)
}

func newRedactor(keys []Key, shortest int) *redactor {
	r := new(redactor)
	for _, key := range keys {
		if key.Real = strings.TrimSpace(key.Real); len(key.Real) < shortest {
			continue
		}
		// As it is, and as JSON and URLs may spell it.
		for _, form := range slices.Compact([]string{key.Real, strings.ReplaceAll(key.Real, "/", `\/`), url.QueryEscape(key.Real)}) {
			r.swaps = append(r.swaps, swap{[]byte(form), []byte(key.StandIn)})
		}
	}
	slices.SortStableFunc(r.swaps, func(a, b swap) int { return len(b.secret) - len(a.secret) })
	return r
}

// next returns what can be passed on now that piece has come. It holds back
// only an ending that could be the start of a secret, so a stream of events,
// which end in a blank line, is never delayed.
func (r *redactor) next(piece []byte, last bool) []byte {
	in := append(r.held, piece...)
	out := make([]byte, 0, len(in))
	r.held = nil
scan:
	for len(in) > 0 {
		for _, s := range r.swaps {
			switch {
			case in[0] != s.secret[0]:
			case bytes.HasPrefix(in, s.secret):
				out, in = append(out, s.with...), in[len(s.secret):]
				continue scan
			case !last && bytes.HasPrefix(s.secret, in):
				r.held = in
				break scan
			}
		}
		out, in = append(out, in[0]), in[1:]
	}
	return out
}

// text redacts a whole text. Do not call it between pieces.
func (r *redactor) text(s string) string { return string(r.next([]byte(s), true)) }

// inName reports whether a header's name, whose case is lost, holds a secret.
func (r *redactor) inName(name string) bool {
	return slices.ContainsFunc(r.swaps, func(s swap) bool {
		return len(s.secret) >= shortestSecret && strings.Contains(strings.ToLower(name), strings.ToLower(string(s.secret)))
	})
}
