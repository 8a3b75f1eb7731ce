package core

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/environment"
)

// The most that a request may hold.
const (
	MaxRequest = 1 << 20
	MaxUpload  = 25 << 20
)

// A Refusal is an error that the caller may be shown.
type Refusal struct {
	Status     int // as in HTTP
	Code       string
	Field      string // the one at fault, as the API spells it
	Message    string
	Problems   environment.Problems // when there can be several
	BoundTo    string               // the machine that has the seat
	RetryAfter time.Duration
}

func (r *Refusal) Error() string { return r.Message }

// AsRefusal returns what to tell a caller about err. A status of 500 or more
// is the hub's own fault, of which the caller learns no details.
func AsRefusal(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	if big, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "The request is larger than the limit of %d MiB", big.Limit>>20)
	}
	switch {
	case errors.Is(err, store.ErrNotText):
		return refuse(http.StatusBadRequest, "invalid_text", "The request is not valid: %v", store.ErrNotText)
	case errors.Is(err, store.ErrFull), store.NoSpace(err):
		return refuse(http.StatusInsufficientStorage, "disk_full", "The hub's disk is full, and nothing was changed; ask its operator to make room")
	default:
		return refuse(http.StatusInternalServerError, "internal", "The hub could not do that; its log has the cause")
	}
}

func refuse(status int, code, format string, args ...any) *Refusal {
	return &Refusal{Status: status, Code: code, Message: fmt.Sprintf(format, args...)}
}

// Invalid refuses the value of a field. The message starts with its name.
func Invalid(field, format string, args ...any) *Refusal {
	return &Refusal{Status: http.StatusBadRequest, Field: field, Message: field + " " + fmt.Sprintf(format, args...)}
}

func (r *Refusal) as(code string) *Refusal {
	r.Code = code
	return r
}

func (r *Refusal) at(field string) *Refusal {
	r.Field = field
	return r
}

func forbidden(code, format string, args ...any) *Refusal {
	return refuse(http.StatusForbidden, code, format, args...)
}

func conflict(code, format string, args ...any) *Refusal {
	return refuse(http.StatusConflict, code, format, args...)
}

func notFound(what string) *Refusal { return refuse(http.StatusNotFound, "", "%s not found", what) }

func overLimit(limit int, what string) *Refusal {
	return refuse(http.StatusBadRequest, "limit_reached", "That would pass the limit of %d %s", limit, what)
}

// optionalLine checks text that is shown on one line.
func optionalLine(field, value string, limit int) error {
	switch {
	case utf8.RuneCountInString(value) > limit:
		return Invalid(field, "is longer than the limit of %d characters", limit)
	case !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl):
		return Invalid(field, "must be one line of text")
	}
	return nil
}

// line checks the same, and that it is there.
func line(field, value string, limit int) error {
	if strings.TrimSpace(value) == "" {
		return Invalid(field, "is required")
	}
	return optionalLine(field, value, limit)
}

// spelled reports whether s is made of lower-case letters, digits and the
// extra characters, and is not empty.
func spelled(s, extra string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !isLetterOrDigit(r) && !strings.ContainsRune(extra, r) })
}

func isLetterOrDigit(r rune) bool { return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' }
