// Package rawjson reads and changes JSON objects that belong to another
// program, whose unknown members must pass through unchanged.
package rawjson

import (
	"encoding/json"
	"maps"
	"slices"
)

// An Object holds its members undecoded. Unlike a struct, it matches their
// names exactly, as the other program will.
type Object map[string]json.RawMessage

// AsObject decodes an object. Anything else gives an empty one.
func AsObject(raw json.RawMessage) Object {
	var o Object
	if json.Unmarshal(raw, &o) != nil || o == nil {
		return Object{}
	}
	return o
}

// Encode is json.Marshal for values that cannot fail: plain data, and JSON that
// has been through the decoder.
func Encode(value any) json.RawMessage {
	raw, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return raw
}

// Get returns a member, or the zero value if it is absent or of another type.
func Get[T any](o Object, name string) T {
	var value, zero T
	if json.Unmarshal(o[name], &value) != nil {
		return zero
	}
	return value
}

// Text returns a member that is a string, or "".
func (o Object) Text(name string) string { return Get[string](o, name) }

// Child returns a member that is an object, or a new empty one.
func (o Object) Child(name string) Object { return AsObject(o[name]) }

// Has reports whether a member is there and is not null.
func (o Object) Has(name string) bool { return o[name] != nil && string(o[name]) != "null" }

// Only returns a copy with just these members.
func (o Object) Only(names ...string) Object {
	out := o.Without()
	maps.DeleteFunc(out, func(name string, _ json.RawMessage) bool { return !slices.Contains(names, name) })
	return out
}

// Without returns a copy that lacks these members.
func (o Object) Without(names ...string) Object {
	out := Object{}
	maps.Copy(out, o)
	for _, name := range names {
		delete(out, name)
	}
	return out
}

// With returns a copy with the members of value's encoding laid over it.
func (o Object) With(value any) (Object, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	out := o.Without()
	return out, json.Unmarshal(data, &out)
}

// Edit changes the object at a path of names, creating it if need be.
func (o Object) Edit(change func(Object), path ...string) {
	if len(path) == 0 {
		change(o)
		return
	}
	child := o.Child(path[0])
	child.Edit(change, path[1:]...)
	o[path[0]] = Encode(child)
}

// Filter keeps some of the objects in an array, with any changes that keep
// makes to them.
func (o Object) Filter(name string, keep func(Object) bool) {
	if o.Has(name) {
		kept := slices.DeleteFunc(Get[[]Object](o, name), func(item Object) bool { return item == nil || !keep(item) })
		o[name] = Encode(append([]Object{}, kept...))
	}
}
