package jsonfile

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var raw []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		raw = order.AppendUint16(raw, unit)
	}
	return string(raw)
}

func TestSavedFormsReadAlike(t *testing.T) {
	const clean = "{\n  \"é😀\": [\"//a\", \"ü\"]\n}"
	forms := map[string]string{
		"clean":             clean,
		"byte order mark":   "\ufeff" + clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR with a comment": "{ // note\r  \"é😀\": [\"//a\", \"ü\"]\r}",
		"comments":          "{ /* [[ */\n  \"é😀\": [\"//a\", \"ü\"] // \"\n} // end",
		"trailing commas":   "{\n  \"é😀\": [\"//a\", \"ü\",],\n}",
		"UTF-16LE":          inUTF16("\ufeff"+clean, binary.LittleEndian),
		"UTF-16BE":          inUTF16("\ufeff"+clean, binary.BigEndian),
		"UTF-16LE unmarked": inUTF16(clean, binary.LittleEndian),
		"UTF-16BE unmarked": inUTF16(clean, binary.BigEndian),
	}
	for name, text := range forms {
		doc, err := Parse("f", []byte(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		var got map[string][]string
		if err := json.Unmarshal(doc.JSON(), &got); err != nil || strings.Join(got["é😀"], " ") != "//a ü" {
			t.Errorf("%s: read as %v, %v", name, got, err)
		}
		if at := doc.Root.Get("é😀").Items[1].Pos.String(); at != "f:2:17" {
			t.Errorf("%s: the last item is at %s", name, at)
		}
	}
}

func TestMistakesAreNamedAndPlaced(t *testing.T) {
	for text, want := range map[string]string{
		"":                                 "f:1:1: the file is empty",
		"{\n \"é\": 1 \"b\": 2}":           "f:2:9: invalid character",
		"{\"a\": [\n":                      "ends too early",
		"{a: 1}":                           `f:1:2: "a" is not a value`,
		"{'a': 1}":                         "double quotes",
		"{“a”: 1}":                         "double quotes",
		"# note\n{}":                       "start a comment with //",
		`{"a": "C:\code"}`:                 "f:1:7: this string has",
		"{}{}":                             "f:1:3: invalid character",
		"{\n\"caf\xe9\": 1}":               "f:2:5: byte 0xE9 is not UTF-8",
		"\xff\xfe\x00\x00{\x00\x00\x00":    "UTF-32",
		"\xff\xfe{\x00\x00\xd8":            "UTF-16, and damaged",
		"{\"a\": \"\x00\"}":                "zero byte",
		strings.Repeat("[", 500_000):       "f:1:33: values are nested deeper than the limit of 32",
		"[" + strings.Repeat("1,", 2e5):    "limit of 100000",
		strings.Repeat(" ", MaxSize) + "1": "limit of 1 MiB",
	} {
		if _, err := Parse("f", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
	if _, err := Parse("f", []byte(strings.Repeat("[", 32)+strings.Repeat("]", 32))); err != nil {
		t.Errorf("nesting at the limit: %v", err)
	}
}

func TestOnlySmallRegularFilesAreRead(t *testing.T) {
	dir := t.TempDir()
	pipe, huge := filepath.Join(dir, "pipe"), filepath.Join(dir, "huge")
	if err := errors.Join(syscall.Mkfifo(pipe, 0o600), os.WriteFile(huge, nil, 0o600), os.Truncate(huge, 1<<36)); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{pipe: "is a pipe", dir: "is a directory", "/dev/zero": "is a device", huge: "limit of 1 MiB"} {
		if _, err := Read(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if _, err := Read(filepath.Join(dir, "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestAppendKeepsTheRest(t *testing.T) {
	for _, c := range [][2]string{
		{`{}`, `{"a": { "b": ["x"] }}`},
		{`{"a": {"b": []}}`, `{"a": {"b": ["x"]}}`},
		{`{"a": {"b": ["w" /* why */]}}`, `{"a": {"b": ["w", /* why */ "x"]}}`},
		{"{\n\t\"z\": 1 // why\n}", "{\n\t\"z\": 1, // why\n\t\"a\": { \"b\": [\"x\"] }\n}"},
		{"{\"a\": {\"b\": [\r\n  \"w\",\r\n]}}", "{\"a\": {\"b\": [\r\n  \"w\",\r\n  \"x\",\r\n]}}"},
		{"{\"a\": {\n  // none\n}}", "{\"a\": {\n  // none\n  \"b\": [\"x\"]\n}}"},
	} {
		doc, _ := Parse("f", []byte(c[0]))
		if doc, err := doc.Append([]string{"a", "b"}, "x"); err != nil {
			t.Errorf("%q: %v", c[0], err)
		} else if string(doc.Bytes()) != c[1] {
			t.Errorf("got %q, want %q", doc.Bytes(), c[1])
		}
	}
}

func TestRemoveKeepsTheRest(t *testing.T) {
	for _, c := range []struct {
		text  string
		index int
		want  string
	}{
		{`["a"]`, 0, `[]`},
		{`["a", "b"]`, 0, `["b"]`},
		{`["a", "b"]`, 1, `["a"]`},
		{"[\n  \"a\",\n  \"b\"\n]", 1, "[\n  \"a\"\n]"},
		{"[\r\n  \"a\",\r\n  \"b\"\r\n]", 0, "[\r\n  \"b\"\r\n]"},
		{"[\n  \"a\", // why\n  \"b\"]", 1, "[\n  \"a\" // why\n  ]"},
		{"[\n  \"a\", // why\n]", 0, "[\n  // why\n]"},
	} {
		doc, _ := Parse("f", []byte(c.text))
		if doc, err := doc.Remove(doc.Root, c.index); err != nil {
			t.Errorf("%q: %v", c.text, err)
		} else if string(doc.Bytes()) != c.want {
			t.Errorf("got %q, want %q", doc.Bytes(), c.want)
		}
	}
}

func TestNearest(t *testing.T) {
	known := []string{"denyRead", "denyWrite", "env"}
	for word, want := range map[string]string{"denyRaed": "denyRead", "deny_write": "denyWrite", "ENV": "env", "end": "", "model": "", "": ""} {
		if got := Nearest(word, known); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}

// FuzzDocument checks that what parses is JSON, and stays whole under edits.
func FuzzDocument(f *testing.F) {
	for _, seed := range []string{`{}`, "\ufeff{\"a\": [\"w\", // c\r\n],}", `{"a":[1 /*,*/ ,2]}`, "\xff\xfe{\x00}\x00", "{\n/*\n*/} //"} {
		f.Add([]byte(seed), uint8(0))
	}
	f.Fuzz(func(t *testing.T, raw []byte, index uint8) {
		doc, err := Parse("f", raw)
		if err != nil {
			if at, ok := errors.AsType[*Error](err); !ok || at.Pos.Line < 1 || at.Pos.Column < 1 {
				t.Fatalf("no position in %v", err)
			}
			return
		}
		if !json.Valid(doc.JSON()) {
			t.Fatalf("not JSON: %q", doc.JSON())
		}
		old := doc.Root.Get("a")
		if doc.Root.Kind != Object || old != nil && old.Kind != Array {
			return
		}
		if doc, err = doc.Append([]string{"a"}, "x"); err != nil {
			t.Fatal(err)
		}
		list := doc.Root.Get("a")
		if list.Items[len(list.Items)-1].Text != "x" || old != nil && len(list.Items) != len(old.Items)+1 {
			t.Fatalf("appended wrongly: %q", doc.Bytes())
		}
		if doc, err = doc.Remove(list, int(index)%len(list.Items)); err != nil || len(doc.Root.Get("a").Items) != len(list.Items)-1 {
			t.Fatalf("removed wrongly: %v", err)
		}
	})
}
