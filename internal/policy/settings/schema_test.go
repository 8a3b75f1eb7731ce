package settings

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/usher/usher/internal/sys/jsonfile"
)

func TestSchemaAgreesWithTheReader(t *testing.T) {
	w := newWorld(t)
	var schema jsonschema.Schema
	w.must(json.Unmarshal([]byte(fixture(t, "../../../../schema/settings.schema.json")), &schema))

	var published, read []string
	var walk func(string, *jsonschema.Schema)
	walk = func(prefix string, s *jsonschema.Schema) {
		for name, member := range s.Properties {
			if member.Description == "" {
				t.Errorf("%s has no description", prefix+name)
			}
			if walk(prefix+name+".", member); member.Properties == nil {
				published = append(published, prefix+name)
			}
		}
	}
	walk("", &schema)
	full, err := jsonfile.Parse("full", []byte(fixture(t, "every-key.json")))
	w.must(err)
	for _, k := range new(file).usherKeys() {
		read = append(read, k.path)
	}
	slices.Sort(published)
	slices.Sort(read)
	if diff := cmp.Diff(read, published); diff != "" {
		t.Errorf("keys (-reader +schema):\n%s", diff)
	}

	resolved, err := schema.Resolve(nil)
	w.must(err)
	validate := func(text []byte) error {
		var value any
		w.must(json.Unmarshal(text, &value))
		return resolved.Validate(value)
	}
	w.must(validate(full.JSON()))
	for text := range mistakes {
		if validate([]byte(text)) == nil {
			t.Errorf("the schema accepts %s", text)
		}
	}
}
