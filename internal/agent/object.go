package agent

import (
	"encoding/json"
	"maps"
)

// An object is a JSON object of an agent's own, most of which usher passes on
// without reading it.
type object map[string]json.RawMessage

// field returns a member's value, or the zero value if it has another type.
func field[T any](o object, key string) T {
	var value T
	if json.Unmarshal(o[key], &value) != nil {
		return *new(T)
	}
	return value
}

// child returns a member that is an object, or a new empty one.
func (o object) child(key string) object {
	if child := field[object](o, key); child != nil {
		return child
	}
	return object{}
}

// only returns a copy with just these members.
func (o object) only(keys ...string) object {
	out := object{}
	for _, key := range keys {
		if value, ok := o[key]; ok {
			out[key] = value
		}
	}
	return out
}

// without returns a copy that lacks these members.
func (o object) without(keys ...string) object {
	out := object{}
	maps.Copy(out, o)
	for _, key := range keys {
		delete(out, key)
	}
	return out
}

// encode returns a value of this package's making as JSON.
func encode[T any](value T) json.RawMessage {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err) // every raw part has been through the decoder
	}
	return text
}
