package secret

import (
	"context"
	"encoding/json"
	"net/http"
)

// Outside is what usher lends to a secret's functions and filters.
type Outside struct {
	// Transport reaches any host that is not denied, through the user's own
	// proxy and with the user's authorities. It swaps and redacts nothing.
	Transport http.RoundTripper
	// Report records in the sandbox's log that the request was refused.
	Report func(reason, hint string)
	// Log records there what a Filter did, in its own words.
	Log func(Entry)
	// HostAllowed reports whether an ordinary rule opens the request's whole host.
	HostAllowed func() bool
	// Run is the Run of the sandbox's Runner.
	Run func(context.Context, Command) (string, error)
}

// An Entry is a line for the sandbox's log.
type Entry struct {
	Allowed bool
	Message string
	Push    *Push
}

// A Push is what became of one ref in a git push.
type Push struct {
	Remote string `json:"remote"`
	// Ref and Commit are "" if the push failed before the client named any.
	Ref     string `json:"ref,omitempty"`
	Commit  string `json:"commit,omitempty"`
	Problem string `json:"problem,omitempty"` // "" if the server took it
}

// ErrorHeader holds the text of an error of the proxy's own. A server cannot set it.
const ErrorHeader = "X-Usher-Error"

type outsideKey struct{}

// WithOutside returns a context that carries o.
func WithOutside(ctx context.Context, o Outside) context.Context {
	return context.WithValue(ctx, outsideKey{}, o)
}

// OutsideOf returns what the proxy put into the context of a request.
func OutsideOf(ctx context.Context) Outside {
	o, _ := ctx.Value(outsideKey{}).(Outside)
	return o
}

// Refuse records a refusal and answers it with 403.
func Refuse(w http.ResponseWriter, r *http.Request, reason, hint string) {
	if report := OutsideOf(r.Context()).Report; report != nil {
		report(reason, hint)
	}
	if hint != "" {
		reason += "; " + hint
	}
	WriteError(w, http.StatusForbidden, reason)
}

// WriteError answers in JSON. Model clients show error.message, and most
// others the message at the top.
func WriteError(w http.ResponseWriter, status int, text string) {
	type detail struct {
		Type    string `json:"type"`
		Message string `json:"message"`
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(struct {
		detail
		Error detail `json:"error"`
	}{detail{"error", "usher: " + text}, detail{"usher_error", "usher: " + text}})
}
