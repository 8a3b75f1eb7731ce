package agent

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/sys/printable"
)

// A Turn is one headless exchange with an agent.
type Turn struct {
	Prompt  string // reaches the model as it is; nothing in it is a command
	Model   string // "" for the agent's own choice
	Effort  string
	Session string // from an earlier Answer; "" starts a new one
	// Public holds the agent to the tool floor: it can read the workspace and
	// the declared paths, and call Servers, and nothing else.
	Public  bool
	Servers []Server
	Skills  []string // absolute directories, each with a SKILL.md
	// Readable lists more directories that a public turn can read.
	Readable []string
	Timeout  time.Duration // zero means DefaultTimeout
}

// DefaultTimeout ends a turn that sets no limit; some agents retry for ever.
const DefaultTimeout = 15 * time.Minute

// A Server is an MCP server at a loopback URL inside the sandbox.
type Server struct{ Name, URL string }

// An Answer is how a turn ended.
type Answer struct{ Text, Session string }

// A Failure says what kind of trouble ended a turn, and so when to try again.
type Failure int

// The kinds of failure.
const (
	Failed        Failure = iota
	Misconfigured         // a key, quota, model or program that the operator must fix
	RateLimited
	SessionGone // the turn did not run; try it with no Session
	TimedOut
)

// A TurnError is a turn that gave no answer.
type TurnError struct {
	Kind    Failure
	Message string
}

func (e *TurnError) Error() string { return e.Message }

// Check returns what the adapter refuses about a turn.
func (a *Adapter) Check(t Turn) error {
	switch {
	case t.Model != "" && !isWord(t.Model, "._-:/@+[]"):
		return fmt.Errorf("%q is not a model's name: start with a letter or digit, and use at most %d of those and . _ - : / @ + [ ]", printable.Line(t.Model), maxWord)
	case t.Effort != "" && !slices.Contains(a.efforts, t.Effort):
		return fmt.Errorf("%s has no effort %q; choose one of %s", a.Name, printable.Line(t.Effort), strings.Join(a.efforts, ", "))
	case t.Session != "" && !conversation.IsID(strings.TrimPrefix(t.Session, publicMark)):
		return &TurnError{SessionGone, fmt.Sprintf("%q is not a session's id", printable.Line(t.Session))}
	case !a.TakesMCP && len(t.Servers)+len(t.Skills) > 0:
		return fmt.Errorf("%s takes no MCP servers or skills; leave them out, or choose another adapter", a.Name)
	}
	for _, dir := range t.Skills {
		if !filepath.IsAbs(dir) || strings.ContainsFunc(dir, unicode.IsControl) {
			return fmt.Errorf("the skill %q is not an absolute path without control characters", dir)
		}
	}
	return nil
}

const maxWord = 128

func isAlphanumeric(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r))
}

// isWord reports whether s can be neither a flag nor more than one value.
func isWord(s, punctuation string) bool {
	return s != "" && len(s) <= maxWord && isAlphanumeric(rune(s[0])) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune(punctuation, r) })
}

// plainNames gives the servers distinct names that all three agents accept,
// and that cannot add to a list of tools.
func plainNames(servers []Server) []Server {
	var out []Server
	taken := make(map[string]bool)
	for _, s := range servers {
		name := strings.Map(func(r rune) rune {
			if isAlphanumeric(r) || r == '-' {
				return r
			}
			return '_'
		}, s.Name)
		name = name[:min(len(name), 48)]
		// Codex and pi write a dash as an underscore.
		for name == "" || taken[strings.ReplaceAll(name, "-", "_")] {
			name += "x"
		}
		taken[strings.ReplaceAll(name, "-", "_")] = true
		out = append(out, Server{name, s.URL})
	}
	return out
}

// classify judges a failure by the model API's status, where the agent gave
// it, and by its message.
func classify(status int, message string) Failure {
	message = strings.ToLower(message)
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(p string) bool { return strings.Contains(message, p) })
	}
	is := func(codes ...int) bool {
		return slices.ContainsFunc(codes, func(code int) bool {
			return code == status || strings.HasPrefix(message, fmt.Sprint(code, " ")) ||
				says(fmt.Sprint("status ", code), fmt.Sprint("status: ", code), fmt.Sprint("(", code, ")"))
		})
	}
	switch {
	case says("no conversation found", "no rollout found", "no session found", "prompt is too long", "context window"):
		return SessionGone
	case says("quota", "credit balance", "usage limit", "billing", "not logged in", "no api key", "no models available", "unknown option"),
		is(http.StatusUnauthorized, http.StatusPaymentRequired, http.StatusForbidden, http.StatusNotFound):
		return Misconfigured
	case is(http.StatusTooManyRequests, 529), says("rate limit", "rate_limit", "overloaded"):
		return RateLimited
	default:
		return Failed
	}
}
