package filetool

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// GrepArgs are the arguments of the Grep tool.
type GrepArgs struct {
	Pattern     string `json:"pattern" jsonschema:"A regular expression (RE2), matched against each line"`
	Path        string `json:"path,omitempty" jsonschema:"The file or directory to search (default: the workspace)"`
	Glob        string `json:"glob,omitempty" jsonschema:"Search only files that fit this pattern, such as *.{js,ts}; a leading ! leaves them out"`
	Type        string `json:"type,omitempty" jsonschema:"Search only files of this language or extension, such as go, py or rust"`
	OutputMode  string `json:"output_mode,omitempty" jsonschema:"files_with_matches (default), content or count"`
	IgnoreCase  bool   `json:"-i,omitempty" jsonschema:"Ignore case"`
	LineNumbers *bool  `json:"-n,omitempty" jsonschema:"Number the lines of content (default true)"`
	After       int    `json:"-A,omitempty" jsonschema:"Lines of content to show after each match"`
	Before      int    `json:"-B,omitempty" jsonschema:"Lines of content to show before each match"`
	Around      int    `json:"-C,omitempty" jsonschema:"Lines of content to show around each match"`
	HeadLimit   int    `json:"head_limit,omitempty" jsonschema:"The most lines of output (default 250)"`
}

type search struct {
	GrepArgs
	re  *regexp.Regexp
	out page
}

func (a GrepArgs) run(root string) ([]byte, error) {
	s, err := a.compile()
	if err != nil {
		return nil, err
	}
	w := walker{root: root, gitignore: true}
	w.visit = func(name string, e fs.DirEntry) bool {
		if e.Type().IsRegular() && a.wants(name) && s.file(w.full(name)) != nil {
			w.unreadable++
		}
		return !s.out.ended
	}
	info, err := os.Stat(root)
	if err == nil && info.IsDir() {
		err = w.walk("", nil)
	} else if err == nil {
		err = s.file(root)
	}
	return w.finish(&s.out, "head_limit"), err
}

func (a GrepArgs) compile() (*search, error) {
	if !slices.Contains([]string{"", "files_with_matches", "content", "count"}, a.OutputMode) {
		return nil, fmt.Errorf("output_mode %q is not files_with_matches, content or count", a.OutputMode)
	}
	if !doublestar.ValidatePattern(a.Glob) {
		return nil, fmt.Errorf("glob %q is not a valid pattern", a.Glob)
	}
	if a.IgnoreCase {
		a.Pattern = "(?i)" + a.Pattern
	}
	re, err := regexp.Compile(a.Pattern)
	return &search{GrepArgs: a, re: re, out: page{room: positiveOr(a.HeadLimit, 250)}}, err
}

func (a GrepArgs) wants(name string) bool {
	if a.Type != "" && !doublestar.MatchUnvalidated("**/*."+extensions(a.Type), name) {
		return false
	}
	pattern, negated := strings.CutPrefix(cmp.Or(a.Glob, "*"), "!")
	if !strings.Contains(pattern, "/") {
		pattern = "**/" + pattern
	}
	return doublestar.MatchUnvalidated(pattern, name) != negated
}

// extensions returns a pattern for the file extensions of a language.
func extensions(language string) string {
	for _, names := range []string{
		"c:c,h", "cpp:cpp,cc,cxx,hpp,hh,hxx,h", "cs csharp:cs", "elixir:ex,exs", "haskell:hs", "html:html,htm",
		"js javascript:js,jsx,mjs,cjs", "kotlin:kt,kts", "md markdown:md,mdx,markdown", "perl:pl,pm",
		"py python:py,pyi", "ruby:rb", "rust:rs", "sh shell:sh,bash,zsh", "ts typescript:ts,tsx,mts,cts", "yaml:yaml,yml",
	} {
		if names, list, _ := strings.Cut(names, ":"); slices.Contains(strings.Fields(names), language) {
			return "{" + list + "}"
		}
	}
	return language
}

func (s *search) file(path string) error {
	content, err := readAll(path, maxFile)
	if err != nil || isBinary(content) {
		return err
	}
	lines := slices.Collect(bytes.Lines(content))
	var hits []int
	for i, line := range lines {
		if s.re.Match(bytes.TrimRight(line, "\r\n")) {
			hits = append(hits, i)
		}
	}
	switch {
	case len(hits) == 0:
	case s.OutputMode == "content":
		s.show(path, lines, hits)
	case s.OutputMode == "count":
		s.out.add("%s:%d", path, len(hits))
	default:
		s.out.add("%s", path)
	}
	return nil
}

// show prints as grep does: a colon marks a match, a dash its context.
func (s *search) show(path string, lines [][]byte, hits []int) {
	before, after := max(s.Before, s.Around, 0), min(max(s.After, s.Around, 0), len(lines))
	next := 0
	for _, hit := range hits {
		for next = max(next, hit-before); next <= hit+after && next < len(lines); next++ {
			mark := "-"
			if _, matched := slices.BinarySearch(hits, next); matched {
				mark = ":"
			}
			label := path + mark
			if s.LineNumbers == nil || *s.LineNumbers {
				label += fmt.Sprint(next+1, mark)
			}
			if !s.out.add("%s%s", label, clip(lines[next])) {
				return
			}
		}
	}
}
