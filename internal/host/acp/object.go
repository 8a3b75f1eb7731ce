package acp

import (
	"encoding/json"
	"slices"
)

// An object is a JSON object of which usher knows only some members, and
// must pass on the rest. Unlike a struct, it matches names exactly, as the
// editor will.
type object map[string]json.RawMessage

// asObject returns an empty object for anything else.
func asObject(raw json.RawMessage) object {
	var o object
	if json.Unmarshal(raw, &o) != nil || o == nil {
		return object{}
	}
	return o
}

// member returns the zero value for one that is absent or of another type.
func member[T any](o object, name string) T {
	var value, zero T
	if json.Unmarshal(o[name], &value) != nil {
		return zero
	}
	return value
}

func (o object) text(name string) string { return member[string](o, name) }

func (o object) has(name string) bool { return o[name] != nil && string(o[name]) != "null" }

// edit changes the object at a path of names, creating it if need be.
func (o object) edit(change func(object), path ...string) {
	if len(path) == 0 {
		change(o)
		return
	}
	child := asObject(o[path[0]])
	child.edit(change, path[1:]...)
	o[path[0]] = encode(child)
}

// filter keeps some of the objects in an array, with any changes that keep
// makes to them.
func (o object) filter(name string, keep func(object) bool) {
	if o.has(name) {
		kept := slices.DeleteFunc(member[[]object](o, name), func(item object) bool { return item == nil || !keep(item) })
		o[name] = encode(append([]object{}, kept...))
	}
}

// encode is for this package's own types and for JSON that was just parsed,
// neither of which can fail.
func encode(value any) json.RawMessage {
	raw, _ := json.Marshal(value)
	return raw
}
