package commonly

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/usher/usher/internal/sys/printable"
)

// ErrGarbage marks a successful reply that is not what the route returns.
var ErrGarbage = errors.New("the reply is not what a Commonly instance sends")

// An Error is a reply whose status is not 2xx.
type Error struct {
	Status     int
	Code       string        // such as "token_exists"; often empty
	Message    string        // one bounded line
	Body       []byte        // bounded, and without the token
	RetryAfter time.Duration // zero if the server named none
}

func (e *Error) Error() string {
	text := fmt.Sprintf("%d %s", e.Status, cmp.Or(e.Message, http.StatusText(e.Status)))
	if e.Code != "" {
		text += " (" + e.Code + ")"
	}
	return text
}

// AsError returns the *Error in err, or an empty one when no reply refused,
// so that callers can test its fields directly.
func AsError(err error) *Error {
	e := new(Error)
	errors.As(err, &e)
	return e
}

// Temporary reports whether the same request may succeed later: the server
// was unreachable, busy, failing or talking nonsense.
func Temporary(err error) bool {
	status := AsError(err).Status
	return err != nil && (status == 0 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests || status >= 500)
}

func newError(resp *http.Response, body []byte) *Error {
	var fields struct {
		Code, Message, Error, Msg string
		Details                   []struct{ Field, Message string }
	}
	_ = json.Unmarshal(body, &fields) // a proxy's page has none of them
	message := cmp.Or(fields.Message, fields.Error, fields.Msg)
	for _, detail := range fields.Details[:min(len(fields.Details), 10)] {
		if !strings.Contains(message, detail.Message) {
			message += "; " + strings.TrimPrefix(detail.Field+": ", ": ") + detail.Message
		}
	}
	return &Error{
		Status:     resp.StatusCode,
		Code:       printable.Line(fields.Code),
		Message:    printable.Line(message),
		Body:       body,
		RetryAfter: retryAfter(resp.Header.Get("Retry-After")),
	}
}

// retryAfter is capped so that one bad reply cannot silence a seat for good.
func retryAfter(header string) time.Duration {
	const longest = 10 * time.Minute
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longest)
	}
	if at, err := http.ParseTime(header); err == nil {
		return min(max(time.Until(at), 0), longest)
	}
	return 0
}
