package egress

import (
	"bytes"
	"net/http"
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

// redactor returns one for the keys that a request to t used, for the headers
// that usher added to it, and for all the other secrets that the proxy holds.
func (p *Proxy) redactor(t target, used []Key, added http.Header, inError bool) *redactor {
	keys := slices.Clone(used)
	for _, s := range p.secrets {
		keys = append(keys, s.keys()...)
	}
	if via, _ := p.upstreams().proxyFor(t); via != nil && via.user != nil {
		keys = append(keys, Key{StandIn: "redacted", Real: basicToken(via.user)})
	}
	if !inError {
		return newRedactor(keys, shortestSecret)
	}
	for _, values := range added { // not all are secret, so answers keep them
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
		for _, form := range []string{key.Real, strings.ReplaceAll(key.Real, "/", `\/`), url.QueryEscape(key.Real)} {
			if !slices.ContainsFunc(r.swaps, func(s swap) bool { return string(s.secret) == form }) {
				r.swaps = append(r.swaps, swap{[]byte(form), []byte(key.StandIn)})
			}
		}
	}
	slices.SortStableFunc(r.swaps, func(a, b swap) int { return len(b.secret) - len(a.secret) })
	return r
}

// next returns what can be passed on now that piece has come. It holds back
// only an ending that could be the start of a secret, so a stream of events,
// which end in a blank line, is never delayed.
// The result may be part of piece.
func (r *redactor) next(piece []byte, last bool) []byte {
	in := piece
	if len(r.held) > 0 {
		in = append(r.held, piece...)
	}
	var out []byte
	found := make([]int, len(r.swaps)) // where each secret next occurs
	for i := range found {
		found[i] = -1
	}
	for from := 0; ; {
		at, first := len(in), -1
		if !last {
			at = r.unfinished(in, from)
		}
		for i, s := range r.swaps {
			if found[i] < from {
				found[i] = indexFrom(in, s.secret, from)
			}
			if found[i] < at {
				at, first = found[i], i
			}
		}
		if first < 0 {
			r.held = bytes.Clone(in[at:])
			if from == 0 {
				return in[:at]
			}
			return append(out, in[from:at]...)
		}
		out = append(append(out, in[from:at]...), r.swaps[first].with...)
		from = at + len(r.swaps[first].secret)
	}
}

// indexFrom returns where text next has part, or the text's length.
func indexFrom(text, part []byte, from int) int {
	if i := bytes.Index(text[from:], part); i >= 0 {
		return from + i
	}
	return len(text)
}

// unfinished returns where the text ends in part of a secret, or its length.
func (r *redactor) unfinished(text []byte, from int) int {
	start := len(text)
	for _, s := range r.swaps {
		at := max(from, len(text)-len(s.secret)+1)
		for at < start && !bytes.HasPrefix(s.secret, text[at:]) {
			at = indexFrom(text, s.secret[:1], at+1)
		}
		start = min(start, at)
	}
	return start
}

// text redacts a whole text, apart from the one that is arriving.
func (r *redactor) text(s string) string {
	whole := redactor{swaps: r.swaps}
	return string(whole.next([]byte(s), true))
}

// copyHeader adds the end-to-end fields of src to dst, redacted.
func (r *redactor) copyHeader(dst, src http.Header, prefix string) {
	dropHopHeaders(src)
	for name, values := range src {
		if r.inName(name) {
			continue
		}
		for _, value := range values {
			dst[prefix+name] = append(dst[prefix+name], r.text(value))
		}
	}
}

// inName reports whether a header's name, whose case is lost, holds a secret.
func (r *redactor) inName(name string) bool {
	return slices.ContainsFunc(r.swaps, func(s swap) bool {
		return len(s.secret) >= shortestSecret && strings.Contains(strings.ToLower(name), strings.ToLower(string(s.secret)))
	})
}
