package console

import (
	"fmt"
	"hash/crc32"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
)

// helpers return plain strings and structs, never markup: html/template
// escapes everything that a user, an agent or a daemon wrote.
func helpers() template.FuncMap {
	return template.FuncMap{
		"pieces":   pieces,
		"sentence": sentence,
		"size":     size,
		"online":   core.Online,
		"iso":      func(t store.Time) string { return t.UTC().Format(time.RFC3339) },
		"stamp":    func(t store.Time) string { return t.UTC().Format("2 Jan 15:04 MST") },
		"hue":      func(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) % 8 },
		"initial":  func(name string) string { return strings.ToUpper(fmt.Sprintf("%.1s", strings.TrimPrefix(name, "@"))) },
		"excerpt":  func(text string) string { return fmt.Sprintf("%.140s", text) },
	}
}

// sentence turns a refusal's message, which names a field as the API does,
// into one for a page.
func sentence(message string) string {
	for field, label := range map[string]string{"agentName ": "The name ", "content ": "The message ", "url ": "The URL ", "podId ": "A pod "} {
		if rest, ok := strings.CutPrefix(message, field); ok {
			message = label + rest
		}
	}
	first, width := utf8.DecodeRuneInString(message)
	if width == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(message[width:], ".") + "."
}

func size(bytes int64) string {
	switch {
	case bytes < 1<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 1<<20:
		return fmt.Sprintf("%.0f KiB", float64(bytes)/(1<<10))
	default:
		return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20))
	}
}

// A piece is a stretch of a message that is shown in one way.
type piece struct {
	Kind string // text, mention, code, block or file
	Text string
	File string // its id
	Size int64
}

// pieces picks out a message's code, files and mentions. It is no Markdown: a
// message cannot make a link or an image that leads off the hub.
func pieces(message string) (all []piece) {
	between(message, "```", "```", func(text string, fenced bool) {
		if fenced {
			if language, code, ok := strings.Cut(text, "\n"); ok && len(language) < 20 && !strings.Contains(language, " ") {
				text = code
			}
			all = append(all, piece{Kind: "block", Text: strings.TrimSuffix(text, "\n")})
			return
		}
		between(strings.Trim(text, "\n"), "`", "`", func(text string, code bool) {
			if code {
				all = append(all, piece{Kind: "code", Text: text})
				return
			}
			between(text, "[[upload:", "]]", func(text string, marker bool) { all = appendProse(all, text, marker) })
		})
	})
	return all
}

func appendProse(all []piece, text string, marker bool) []piece {
	if marker {
		if parts := strings.Split(text, "|"); len(parts) == 4 && parts[0] != "" && !strings.ContainsAny(parts[0], `/\?#%`) && parts[0][0] != '.' {
			bytes, _ := strconv.ParseInt(parts[2], 10, 64) // it is only shown
			return append(all, piece{Kind: "file", Text: parts[1], File: parts[0], Size: bytes})
		}
		text = "[[upload:" + text + "]]"
	}
	for span := range core.Spans(text) {
		kind := "text"
		if span.Mention {
			kind = "mention"
		}
		all = append(all, piece{Kind: kind, Text: span.Text})
	}
	return all
}

// between visits the stretches of text outside and inside each pair of marks.
func between(text, opening, closing string, visit func(text string, inside bool)) {
	for {
		before, rest, opened := strings.Cut(text, opening)
		inside, after, closed := strings.Cut(rest, closing)
		if !opened || !closed || inside == "" {
			visit(text, false)
			return
		}
		visit(before, false)
		visit(inside, true)
		text = after
	}
}
