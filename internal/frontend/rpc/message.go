// Package rpc is the JSON-RPC 2.0 that the front ends share: a message per line,
// each of bounded size. Bad input gets an error in reply and never ends a
// connection, which is where the libraries for these protocols differ.
package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// The error codes of JSON-RPC, and those that the front ends add.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeUnknownMethod  = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603
	CodeFailed         = -32000
	CodeBusy           = -32005
	CodeCancelled      = -32800
)

// A Message is a request, a notification (no ID) or a response (no Method).
type Message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id,omitempty"`
	Method  string          `json:"method,omitempty"`
	Params  json.RawMessage `json:"params,omitempty"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *Error          `json:"error,omitempty"`
}

// An Error is the error member of a response.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error with that code.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// UnknownMethod is the answer to a method that a front end does not have.
func UnknownMethod(method string) *Error {
	return Errorf(CodeUnknownMethod, "unknown method %.100q", method)
}

// AsError returns err in the form of the protocol, with that code unless it
// has one of its own.
func AsError(err error, code int) *Error {
	if known := new(Error); errors.As(err, &known) {
		return known
	}
	if errors.Is(err, context.Canceled) {
		return Errorf(CodeCancelled, "the request was cancelled")
	}
	return &Error{Code: code, Message: err.Error()}
}

// Decode reads params into a struct, ignoring members that it lacks.
func Decode(params json.RawMessage, into any) error { return decode(params, into, false) }

// DecodeStrict is Decode for protocols of our own, where a misspelt member
// must not pass as an absent one.
func DecodeStrict(params json.RawMessage, into any) error { return decode(params, into, true) }

func decode(params json.RawMessage, into any, strict bool) error {
	if len(params) == 0 {
		return nil
	}
	dec := json.NewDecoder(bytes.NewReader(params))
	if strict {
		dec.DisallowUnknownFields()
	}
	err := dec.Decode(into)
	var mismatch *json.UnmarshalTypeError
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &mismatch):
		return Errorf(CodeInvalidParams, "invalid params: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	case mismatch.Field == "":
		return Errorf(CodeInvalidParams, "invalid params: expected an object, got %.100s", mismatch.Value)
	default:
		name := mismatch.Field[strings.LastIndexByte(mismatch.Field, '.')+1:]
		return Errorf(CodeInvalidParams, "invalid params: %s cannot take this %.100s", name, mismatch.Value)
	}
}

// parse returns a line's message. With an error, only the ID is of use.
func parse(line []byte) (Message, *Error) {
	var m Message
	err := json.Unmarshal(line, &m)
	var problem string
	switch {
	case errors.As(err, new(*json.SyntaxError)):
		return Message{}, Errorf(CodeParse, "not JSON: %v; send one JSON object per message", err)
	case line[0] == '[':
		problem = "batches are not supported; send one JSON object per message"
	case m.ID != nil && !validID(m.ID):
		m.ID, problem = nil, "id must be a string or a number"
	case err != nil:
		problem = "expected an object with jsonrpc, id, method and params"
	case m.Version != "" && m.Version != "2.0":
		problem = `jsonrpc must be "2.0"`
	case m.Method == "" && m.Error == nil && (m.ID == nil || m.Result == nil):
		problem = "it has no method, and is no response"
	case m.Method != "" && (m.Result != nil || m.Error != nil):
		problem = "it is both a request and a response"
	default:
		return m, nil
	}
	return m, Errorf(CodeInvalidRequest, "invalid message: %s", problem)
}

func validID(id json.RawMessage) bool { return len(id) <= 1024 && strings.IndexByte(`{[tf`, id[0]) < 0 }

// head recovers the ID from the start of a message that is too long, and
// whether it is a response, so that whoever waits for it can be told.
func head(start []byte) (m Message) {
	dec := json.NewDecoder(bytes.NewReader(start[:min(len(start), 4096)]))
	if open, _ := dec.Token(); open != json.Delim('{') {
		return m
	}
	for {
		var value json.RawMessage
		key, err := dec.Token()
		if key == "result" || key == "error" {
			m.Result = json.RawMessage("null")
		}
		if err != nil || dec.Decode(&value) != nil {
			return m
		}
		if key == "id" && validID(value) {
			m.ID = value
		}
	}
}
