package plugin

import (
	"strings"
	"testing"
)

func TestABadManifestIsExplained(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"name\": \"a\",\n}": "line 3",
		`{"name":"a"}`:           `"version"`,
		`[]`:                     "must be an object",
		`{"name":"a","version":"1","command":"run"}`: `"command" must be`,
		`{"name":"a","version":"1","command":[]}`:    `"command" must be`,
		"\xff\xfe{\x00}\x00":                         "UTF-16",
	} {
		if _, err := parseManifest([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte("\uFEFF" + `{"name":"a","version":"1","command":["b"],"contributes":{}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if m, err := parseManifest(text); err == nil && (m.Name == "" || m.Command != nil && len(m.Command) == 0) {
			t.Errorf("accepted %+v", m)
		}
	})
}
