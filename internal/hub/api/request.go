package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/web"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

type request struct {
	*http.Request
	w      http.ResponseWriter
	hub    *core.Hub
	log    *slog.Logger
	caller core.Caller
	status int // of the reply, if it succeeds
}

// with gives a handler the request's JSON body. No body reads as {}.
func with[T any](handle func(*request, T) (any, error)) handler {
	return func(r *request) (any, error) {
		data, err := r.readAll()
		if err != nil {
			return nil, err
		}
		var body T
		if len(bytes.TrimSpace(data)) > 0 {
			if err := json.Unmarshal(data, &body); err != nil {
				return nil, badJSON(err)
			}
		}
		return handle(r, body)
	}
}

func (r *request) readAll() ([]byte, error) {
	if err := web.LimitBody(r.w, r.Request, core.MaxRequest); err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r.Body)
	return data, unreadable(err)
}

// unreadable blames the caller for a body that breaks off.
func unreadable(err error) error {
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); err == nil || tooLarge {
		return err
	}
	return core.Invalid("body", "could not be read: %s", printable.Line(err.Error()))
}

func badJSON(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return core.Invalid("body", "is not valid JSON: %s", printable.Line(err.Error()))
	}
	// The path also has the Go names of embedded structs.
	path := slices.DeleteFunc(strings.Split(wrong.Field, "."), func(name string) bool { return name == "" || unicode.IsUpper(rune(name[0])) })
	want := "a whole number"
	switch wrong.Type.Kind() {
	case reflect.String:
		want = "a string"
	case reflect.Bool:
		want = "true or false"
	case reflect.Slice:
		want = "a list"
	case reflect.Struct, reflect.Map:
		want = "an object"
	}
	return core.Invalid(cmp.Or(strings.Join(path, "."), "body"), "must be %s", want)
}

// number reads a query parameter. One above most is lowered to it.
func (r *request) number(name string, usual, least, most int) (int, error) {
	text := r.URL.Query().Get(name)
	if text == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, core.Invalid(name, "must be a whole number of at least %d", least)
	}
	return min(n, most), nil
}

func (r *request) wait() (time.Duration, error) {
	ms, err := r.number("waitMs", 0, 0, int(commonly.HubMaxWait.Milliseconds()))
	return time.Duration(ms) * time.Millisecond, err
}

func (r *request) pod() string { return r.PathValue("pod") }

// identity reads an agent's name from the path, and its instance from the
// body's value or else the query.
func (r *request) identity(instance string) commonly.Identity {
	return core.Identify(r.PathValue("name"), cmp.Or(instance, r.URL.Query().Get("instanceId")))
}

// installed is identity for an agent that is in the request's pod. With no
// instance given, it means the only one of that name there.
func (r *request) installed(instance string) (commonly.Identity, error) {
	if instance != "" || r.URL.Query().Get("instanceId") != "" {
		return r.identity(instance), nil
	}
	return r.hub.Resolve(r.Context(), r.pod(), r.PathValue("name"))
}

// messageID reads an id, or 0 from "".
func messageID(field string, text commonly.ID) (int64, error) {
	if text == "" {
		return 0, nil
	}
	id, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || id <= 0 {
		return 0, core.Invalid(field, "must be a message's id")
	}
	return id, nil
}

func (r *request) message() (int64, error) { return messageID("id", commonly.ID(r.PathValue("id"))) }
