package forge

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/parser"
)

// fixture holds the API's objects by id, and its REST replies by path. In an
// object, "@ID" stands for another.
//
//go:embed api.json
var fixture []byte

type object map[string]json.RawMessage

type api struct {
	Objects map[string]object
	REST    map[string]json.RawMessage

	document  *ast.QueryDocument
	variables object
}

func serveAPI(w http.ResponseWriter, r *http.Request, body []byte) {
	var a api
	base := "https://" + r.Host
	if r.Host != "api.github.com" {
		base += "/api/v3"
	}
	if err := json.Unmarshal([]byte(strings.ReplaceAll(string(fixture), "{{api}}", base)), &a); err != nil {
		panic(err)
	}
	w.Header().Set("Content-Type", "application/json")
	reply, found := a.REST[strings.TrimPrefix(r.URL.Path, "/api/v3")]
	switch {
	case path.Base(r.URL.Path) == "graphql":
		a.serveGraphQL(w, body)
	case strings.Contains(r.Header.Get("Accept"), "diff"):
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, "diff --git a/file b/file\n")
	case found:
		_, _ = w.Write(reply)
	default:
		http.Error(w, `{"message": "Not Found"}`, http.StatusNotFound)
	}
}

func (a *api) serveGraphQL(w http.ResponseWriter, body []byte) {
	var request struct {
		Query     string
		Variables object
	}
	err := json.Unmarshal(body, &request)
	if err == nil {
		a.variables = request.Variables
		a.document, err = parser.ParseQuery(&ast.Source{Input: request.Query})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	data, _ := json.Marshal(a.pick(a.Objects["root"], a.document.Operations[0].SelectionSet, object{}))
	fmt.Fprintf(w, `{"data": %s}`, data)
}

// pick adds the selected fields of an object to out. What it lacks is null.
func (a *api) pick(from object, selections ast.SelectionSet, out object) object {
	fits := func(condition string) bool { return from["__typename"] == nil || text(from["__typename"]) == condition }
	for _, selection := range selections {
		switch s := selection.(type) {
		case *ast.Field:
			out[s.Alias] = a.expand(a.field(from, s), s.SelectionSet)
		case *ast.InlineFragment:
			if fits(s.TypeCondition) {
				a.pick(from, s.SelectionSet, out)
			}
		case *ast.FragmentSpread:
			a.pick(from, a.document.Fragments.ForName(s.Name).SelectionSet, out)
		}
	}
	return out
}

// field prefers a key such as "node(R_1)", which names the arguments' values.
func (a *api) field(from object, f *ast.Field) json.RawMessage {
	var values []string
	for _, name := range []string{"id", "owner", "name", "headRefName"} {
		if argument := f.Arguments.ForName(name); argument != nil && argument.Value.Kind == ast.Variable {
			values = append(values, text(a.variables[argument.Value.Raw]))
		} else if argument != nil {
			values = append(values, argument.Value.Raw)
		}
	}
	if value, ok := from[f.Name+"("+strings.Join(values, "/")+")"]; ok {
		return value
	}
	return from[f.Name]
}

func (a *api) expand(value json.RawMessage, selections ast.SelectionSet) json.RawMessage {
	if len(value) == 0 || len(selections) == 0 {
		return value
	}
	var list []json.RawMessage
	if json.Unmarshal(value, &list) == nil {
		for i := range list {
			list[i] = a.expand(list[i], selections)
		}
		value, _ = json.Marshal(list)
		return value
	}
	from, named := a.Objects[strings.TrimPrefix(text(value), "@")]
	if !named {
		_ = json.Unmarshal(value, &from)
	}
	value, _ = json.Marshal(a.pick(from, selections, object{}))
	return value
}

func text(value json.RawMessage) (s string) {
	_ = json.Unmarshal(value, &s)
	return s
}
