package console

import (
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
)

func TestAMessageIsSplitIntoCodeFilesAndMentions(t *testing.T) {
	got := pieces("@alpha see `@x`\n```go\n<b>\n```\n[[upload:1.md|note.md|6|document]] [[upload:../x|y|1|z]] `open")
	want := []piece{
		{Kind: "mention", Text: "@alpha"}, {Kind: "text", Text: " see "}, {Kind: "code", Text: "@x"}, {Kind: "block", Text: "<b>"},
		{Kind: "file", Text: "note.md", File: "1.md", Size: 6}, {Kind: "text", Text: " "}, {Kind: "text", Text: "[[upload:../x|y|1|z]]"}, {Kind: "text", Text: " `open"},
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %+v", got)
	}
}

func FuzzPieces(f *testing.F) {
	for _, seed := range []string{"plain", "``` `a` ```", "[[upload:a|b|1|c]]", "[[upload:..|b|1|c]]", "``````"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, message string) {
		for _, p := range pieces(message) {
			if !strings.Contains(message, p.Text) || p.Kind == "file" && path.Dir(path.Clean("/files/"+p.File)) != "/files" {
				t.Fatalf("%q has the piece %+v", message, p)
			}
		}
	})
}

func FuzzLocalPath(f *testing.F) {
	for _, seed := range []string{"/device", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example", "https://elsewhere.example", "/.//elsewhere.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, next string) {
		// Browsers drop tabs and line ends, and read a backslash as a slash.
		seen := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(localPath(next))
		if u, err := url.Parse(seen); strings.HasPrefix(seen, "//") || err == nil && (u.Host != "" || u.Scheme != "") {
			t.Fatalf("%q leads to %q", next, seen)
		}
	})
}
