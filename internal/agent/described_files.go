package agent

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent/description"
	"github.com/usher/usher/internal/sys/rawjson"
)

// A copiedFile is one of a described agent's JSON files, on its way inside.
type copiedFile struct {
	description.File
	path, name string         // outside, and in the private home
	own        rawjson.Object // as the user has it; nil if there is no such file
	draft      rawjson.Object // own, or of credentials nothing, with the stand-ins so far
	inside     []byte         // set by finish; nil for no file
}

func (d *described) readFiles(p *Profile) (err error) {
	for _, key := range slices.Sorted(maps.Keys(d.Copy)) {
		for _, path := range d.Copy[key].Paths {
			f := &copiedFile{File: d.Copy[key], path: pathOutside(d.Agent, p.request, path), name: nameInHome(path), draft: rawjson.Object{}}
			if f.own, err = load[rawjson.Object](p, f.path); err != nil {
				return err
			}
			if !f.Credentials {
				f.draft = f.own.Without()
			}
			d.files[key] = append(d.files[key], f)
		}
	}
	return nil
}

// A member is a value in a file, with its path.
type member struct {
	path  []string
	value json.RawMessage
}

func (m member) text() string { return rawjson.Get[string](rawjson.Object{"": m.value}, "") }

// members returns those that a pointer names, where * is any name.
func members(o rawjson.Object, pointer description.Pointer, above ...string) (found []member) {
	for _, name := range slices.Sorted(maps.Keys(o)) {
		path := append(slices.Clone(above), name)
		switch {
		case pointer[0] != "*" && pointer[0] != name:
		case len(pointer) == 1:
			found = append(found, member{path, o[name]})
		default:
			found = append(found, members(o.Child(name), pointer[1:], path...)...)
		}
	}
	return found
}

// put sets a member of the draft, or removes it if value is nil.
func (f *copiedFile) put(path []string, value json.RawMessage) {
	last := len(path) - 1
	f.draft.Edit(func(o rawjson.Object) {
		o[path[last]] = value
		if value == nil {
			delete(o, path[last])
		}
	}, path[:last]...)
}

// finish leaves out what may be secret, says so, and encodes the rest.
func (f *copiedFile) finish(p *Profile) {
	var omitted []string
	for _, pointer := range f.Omit {
		for _, m := range members(f.draft, pointer) {
			f.put(m.path, nil)
			omitted = append(omitted, strings.Join(m.path, "."))
		}
	}
	if len(omitted) > 0 {
		p.warn("these parts of %s may hold secrets and stay outside: %s; pass what they need with --secret or --env", p.short(f.path), strings.Join(omitted, ", "))
	}
	for _, pointer := range f.Keep {
		for _, m := range members(f.own, pointer) {
			if len(m.path) == 1 || f.draft.Has(m.path[0]) { // an entry with no stand-in is left out whole
				f.put(m.path, m.value)
			}
		}
	}
	maps.Copy(f.draft, f.With)
	if len(f.draft) > 0 {
		var text bytes.Buffer
		_ = json.Indent(&text, rawjson.Encode(f.draft), "", "  ") // it has just been encoded
		f.inside = text.Bytes()
	}
}
