package core

import (
	"strings"
	"testing"
)

func FuzzSpans(f *testing.F) {
	for _, seed := range []string{"", "@", "@alpha ping", "me@example.com", "@team/eps/@x @@y @z/", "é@ü @-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var joined strings.Builder
		for span := range Spans(text) {
			if joined.WriteString(span.Text); span.Text == "" || span.Mention && !spelled(strings.ToLower(span.Text[1:]), "-/") {
				t.Fatalf("%q has the span %+v", text, span)
			}
		}
		if joined.String() != text {
			t.Fatalf("the spans of %q make %q", text, joined.String())
		}
	})
}
