package mcpgateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/usher/usher/internal/sys/rawjson"
)

// arguments are a tool's, checked against its params. Their values go to the
// instance as the model wrote them.
type arguments map[string]json.RawMessage

func (t tool) schema() *jsonschema.Schema {
	s := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}}
	for _, p := range t.params {
		s.Properties[p.name] = &jsonschema.Schema{Type: p.kind, Description: p.about}
		if p.kind == "array" {
			s.Properties[p.name].Items = &jsonschema.Schema{Type: "object"}
		}
		if !p.optional {
			s.Required = append(s.Required, p.name)
		}
	}
	return s
}

// read checks a call's arguments. Null means left out, and a number may stand
// for text, since instances give message ids as both.
func (t tool) read(raw json.RawMessage) (arguments, error) {
	args := arguments{}
	if len(raw) > 0 && string(raw) != "null" && json.Unmarshal(raw, &args) != nil {
		return nil, errors.New("the arguments must be an object")
	}
	for name, value := range args {
		i := slices.IndexFunc(t.params, func(p param) bool { return p.name == name })
		switch kind := kindOf(value); {
		case kind == "null":
			delete(args, name)
		case i < 0:
			return nil, fmt.Errorf("there is no argument named %.40q", name)
		case kind == "integer" && t.params[i].kind == "string":
			args[name] = rawjson.Encode(string(value))
		case kind != t.params[i].kind:
			return nil, fmt.Errorf("%s must be of type %s", name, t.params[i].kind)
		}
	}
	for _, p := range t.params {
		if !p.optional && args[p.name] == nil {
			return nil, fmt.Errorf("%s is required", p.name)
		}
	}
	return args, nil
}

func kindOf(value json.RawMessage) string {
	switch value[0] {
	case '"':
		return "string"
	case '{':
		return "object"
	case '[':
		return "array"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return "integer"
	}
}

// text returns a string without its quotes, and any other value as it is.
func (a arguments) text(name string) string {
	s := string(a[name])
	_ = json.Unmarshal(a[name], &s) // only a string changes it
	return s
}

// cut removes the named arguments, and returns those that were there.
func (a arguments) cut(names ...string) arguments {
	taken := arguments{}
	for _, name := range names {
		if value, ok := a[name]; ok {
			taken[name] = value
			delete(a, name)
		}
	}
	return taken
}
