package lsp

import (
	"errors"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf16"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxDiagnostics bounds what is reported for one file.
const maxDiagnostics = 200

type position struct {
	Line      int `json:"line"`
	Character int `json:"character"` // in UTF-16 code units
}

type span struct {
	Start position `json:"start"`
	End   position `json:"end"`
}

type diagnostic struct {
	Range    span   `json:"range"`
	Severity int    `json:"severity"`
	Source   string `json:"source"`
	Message  string `json:"message"`
}

// pathOf returns the path in a file URI, or "".
func pathOf(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" || !filepath.IsAbs(u.Path) {
		return ""
	}
	return filepath.Clean(u.Path)
}

// diagnose checks a document. One that is not usher's affair has no diagnostics.
func diagnose(req settings.Request, path, text string) []diagnostic {
	problems, isSettings := settings.Check(req, path, []byte(text))
	if !isSettings && isEnvironment(path, text) {
		problems = checkEnvironment(text)
	}
	all := []diagnostic{}
	for _, p := range problems[:min(len(problems), maxDiagnostics)] {
		severity := slices.Index([]policy.Level{settings.Error, policy.Warning, policy.Info}, p.Level) + 1
		all = append(all, diagnostic{spanOf(text, p.Pos, p.End), severity, "usher", p.Message})
	}
	return all
}

// A seat's environment can have any name, and other tools use the obvious ones.
var (
	usualKey = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?m)(^|")(sandbox|mcp|workspace|skills|model|effort)"?\s*:`)
	})
	telltaleKey = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(read-outside|write-outside|allow-hosts)"?\s*:|\btrust"?\s*:\s*"?(public|internal)|\$\{COMMONLY_`)
	})
)

func isEnvironment(path, text string) bool {
	ext := filepath.Ext(path)
	if !slices.Contains([]string{".json", ".jsonc", ".yaml", ".yml"}, ext) {
		return false
	}
	name := strings.ToLower(strings.TrimSuffix(filepath.Base(path), ext))
	text = text[:min(len(text), jsonfile.MaxSize)]
	if strings.HasSuffix(name, ".seat") || strings.HasSuffix(name, ".environment") {
		return true
	}
	if strings.Contains(name, "env") || strings.Contains(name, "seat") {
		return usualKey().MatchString(text)
	}
	return usualKey().MatchString(text) && telltaleKey().MatchString(text)
}

func checkEnvironment(text string) []settings.Problem {
	env, err := environment.Parse([]byte(text))
	found, level := environment.Problems{}, settings.Error
	if err == nil {
		found, level = env.Warnings, policy.Warning
	} else if !errors.As(err, &found) {
		found = environment.Problems{{Message: err.Error()}}
	}
	var problems []settings.Problem
	for _, p := range found {
		if p.Field != "" {
			p.Message = p.Field + ": " + p.Message
		}
		problems = append(problems, settings.Problem{Pos: p.Pos, End: p.Pos, Level: level, Message: p.Message})
	}
	return problems
}

// spanOf converts positions. An empty span is widened to the word at its
// start, so that an editor has something to underline.
func spanOf(text string, from, to jsonfile.Position) span {
	start, rest := locate(text, from)
	end, _ := locate(text, to)
	if end == start {
		for i, r := range rest {
			if r == '\r' || r == '\n' || i > 0 && strings.ContainsRune(" \t,:]}", r) {
				break
			}
			end.Character += utf16.RuneLen(r)
		}
	}
	return span{start, end}
}

// locate returns the protocol's form of a position, and the text from there on.
func locate(text string, want jsonfile.Position) (at position, rest string) {
	column := 1
	for i, r := range text {
		lineEnds := r == '\n' || r == '\r'
		switch {
		case r == '\ufeff' && column == 1 && at.Line == 0: // a column for the editor alone
			at.Character++
		case at.Line+1 >= want.Line && (column >= want.Column || lineEnds):
			return at, text[i:]
		case strings.HasPrefix(text[i:], "\r\n"):
		case lineEnds:
			at, column = position{Line: at.Line + 1}, 1
		default:
			at.Character += utf16.RuneLen(r)
			column++
		}
	}
	return at, ""
}
