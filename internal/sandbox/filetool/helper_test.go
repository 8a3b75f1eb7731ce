//go:build unix

package filetool

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

func tree(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		if err := (writeArgs{[]byte(content)}).run(filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// outcome returns what the request says, or its error, with dir left out.
func outcome(dir string, r request) string {
	r.Path = filepath.Join(dir, r.Path)
	out, err := r.run()
	if err != nil {
		out = []byte("error: " + err.Error())
	}
	return strings.ReplaceAll(string(out), dir+"/", "")
}

func TestRead(t *testing.T) {
	dir := tree(t, map[string]string{"three": "a\r\nb\nc", "empty": "", "binary": "a\x00b", "wide": "x" + strings.Repeat("é", 100_000) + "\nnext\n"})
	for _, c := range []struct {
		path string
		args ReadArgs
		want string
	}{
		{"three", ReadArgs{}, "     1\ta\n     2\tb\n     3\tc\n"},
		{"three", ReadArgs{Offset: 2, Limit: 1}, "     2\tb\n(more follows: read on with offset 3)\n"},
		{"three", ReadArgs{Offset: 9}, "error: offset 9 is past its last line, 3"},
		{"empty", ReadArgs{}, "(the file is empty)\n"},
		{"binary", ReadArgs{}, "error: it is a binary file; examine it with a command such as od"},
		{"wide", ReadArgs{}, "     1\tx" + strings.Repeat("é", 999) + " [line cut]\n     2\tnext\n"},
		{".", ReadArgs{}, "error: is a directory"},
	} {
		if got := outcome(dir, request{Path: c.path, Read: &c.args}); got != c.want {
			t.Errorf("%s %+v: got %.200q, want %.200q", c.path, c.args, got, c.want)
		}
	}
}

func TestOutputIsBounded(t *testing.T) {
	dir := tree(t, map[string]string{"big": strings.Repeat(strings.Repeat("x", 99)+"\n", 20_000)})
	for _, r := range []request{
		{Path: "big", Read: &ReadArgs{Limit: 1 << 30}},
		{Grep: &GrepArgs{Pattern: "x", OutputMode: "content", HeadLimit: 1 << 30}},
	} {
		if got := outcome(dir, r); len(got) > maxText+2*maxLine || !strings.Contains(got, "more") {
			t.Errorf("got %d bytes, ending in %q", len(got), got[len(got)-60:])
		}
	}
	if got := outcome(dir, request{Path: "big", Raw: new(1 << 20)}); got != "error: it is larger than the limit of 1 MiB" {
		t.Errorf("got %.100q", got)
	}
}

func TestPipesAndDevicesAreRefusedWithoutWaiting(t *testing.T) {
	dir := t.TempDir()
	if err := syscall.Mkfifo(dir+"/fifo", 0o600); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{dir + "/fifo", "/dev/zero"} {
		for _, r := range []request{{Raw: new(9)}, {Read: &ReadArgs{}}, {Write: &writeArgs{}}, {Edit: &EditArgs{}}, {Grep: &GrepArgs{}}} {
			if got := outcome(path, r); got != "error: it is not a regular file" {
				t.Errorf("%s %+v: %q", path, r, got)
			}
		}
	}
	if got := outcome(dir, request{Grep: &GrepArgs{}}); got != "No matches\n" {
		t.Errorf("searching past a pipe: %q", got)
	}
}

func TestEdit(t *testing.T) {
	for _, c := range []struct {
		before      string
		args        EditArgs
		after, said string
	}{
		{"a long b", EditArgs{OldString: " long "}, "ab", "1 replaced"},
		{"\xff\xfea", EditArgs{OldString: "a", NewString: "bcd"}, "\xff\xfebcd", "1 replaced"},
		{"a\r\nb\r\n", EditArgs{OldString: "a\nb", NewString: "c\nd\ne"}, "c\r\nd\r\ne\r\n", "1 replaced"},
		{"a a", EditArgs{OldString: "a", NewString: "b", ReplaceAll: true}, "b b", "2 replaced"},
		{"a a", EditArgs{OldString: "a", NewString: "b"}, "a a", "occurs 2 times"},
		{"a", EditArgs{OldString: "z"}, "a", "not in the file"},
		{"a", EditArgs{NewString: "z"}, "a", "is empty"},
		{"aaa", EditArgs{OldString: "a", NewString: strings.Repeat("b", maxFile/2), ReplaceAll: true}, "aaa", "limit of 16 MiB"},
	} {
		dir := tree(t, map[string]string{"f": c.before})
		said := outcome(dir, request{Path: "f", Edit: &c.args})
		if after, _ := os.ReadFile(dir + "/f"); string(after) != c.after || !strings.Contains(said, c.said) {
			t.Errorf("%q became %.50q, saying %q", c.before, after, said)
		}
	}
}

func TestWriteKeepsModeAndLinks(t *testing.T) {
	dir := t.TempDir()
	if os.WriteFile(dir+"/script", []byte("the old text"), 0o700) != nil || os.Symlink("script", dir+"/link") != nil {
		t.Fatal("cannot set up")
	}
	outcome(dir, request{Path: "link", Write: &writeArgs{[]byte("new")}})
	info, _ := os.Stat(dir + "/script")
	if content, _ := os.ReadFile(dir + "/script"); string(content) != "new" || info.Mode() != 0o700 {
		t.Errorf("got %q with mode %v", content, info.Mode())
	}
}

func TestGlob(t *testing.T) {
	dir := tree(t, map[string]string{"a.go": "", "src/b.go": "", "src/c.js": "", ".git/d.go": ""})
	if os.Chtimes(dir+"/a.go", time.Time{}, time.Unix(1, 0)) != nil || os.Symlink(".", dir+"/loop") != nil {
		t.Fatal("cannot set up")
	}
	for pattern, want := range map[string]string{
		"**/*.go": "src/b.go\na.go\n", "*.go": "a.go\n", "*/*.{js,ts}": "src/c.js\n", "src/b.go": "src/b.go\n", dir + "/src/*.js": "src/c.js\n",
		"*.rs": "No matches\n", "[": `error: "[" is not a valid pattern`,
	} {
		root, rest := splitGlob("", pattern)
		if got := outcome(dir, request{Path: strings.TrimPrefix(root, dir), Glob: &GlobArgs{Pattern: rest}}); got != want {
			t.Errorf("%s: got %q, want %q", pattern, got, want)
		}
	}
}

func TestGrep(t *testing.T) {
	dir := tree(t, map[string]string{
		"a.go": "one\nHit\nthree\nhit\r\n", "sub/b.py": "hit", "binary": "hit\x00",
		".gitignore": "# built\n/out/\n*.log\n", "out/c": "hit", "sub/d.log": "hit", "sub/.gitignore": "!kept.log\r\n", "sub/kept.log": "hit",
	})
	for _, c := range []struct {
		args GrepArgs
		want string
	}{
		{GrepArgs{Pattern: "hit$"}, "a.go\nsub/b.py\nsub/kept.log\n"},
		{GrepArgs{Pattern: "hit", Type: "python"}, "sub/b.py\n"},
		{GrepArgs{Pattern: "hit", Glob: "!*.{py,log}", IgnoreCase: true, OutputMode: "count"}, "a.go:2\n"},
		{GrepArgs{Pattern: "Hit", OutputMode: "content", Around: 1}, "a.go-1-one\na.go:2:Hit\na.go-3-three\n"},
		{GrepArgs{Pattern: "Hit", OutputMode: "content", LineNumbers: new(false)}, "a.go:Hit\n"},
		{GrepArgs{Pattern: "hit", HeadLimit: 1}, "a.go\n(there are more: narrow the search, or raise head_limit)\n"},
		{GrepArgs{Pattern: "("}, "error: error parsing regexp: missing closing ): `(`"},
	} {
		if got := outcome(dir, request{Grep: &c.args}); got != c.want {
			t.Errorf("%+v: got %q, want %q", c.args, got, c.want)
		}
	}
}

func FuzzIgnore(f *testing.F) {
	f.Add("*.log\n!a.log\n/out/\n[\n{a", "out/a.log")
	f.Fuzz(func(t *testing.T, text, name string) {
		if len(text)+len(name) > 100 {
			t.Skip()
		}
		ignored(parseIgnore("", text), name, true)
		if ignored(parseIgnore("sub", fmt.Sprint(text, "\n!plain")), "sub/plain", false) {
			t.Error("the last rule did not win")
		}
	})
}
