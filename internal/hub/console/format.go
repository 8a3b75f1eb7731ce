package console

import (
	"fmt"
	"hash/crc32"
	"html/template"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/markdown"
	"github.com/usher/usher/internal/hub/store"
)

// helpers return markup only from package markdown, which escapes its text.
// html/template escapes all else that a user, an agent or a daemon wrote.
func helpers() template.FuncMap {
	return template.FuncMap{
		"markdown": markdown.HTML,
		"diff":     func(patch string) template.HTML { return markdown.Highlight("diff", patch) },
		"count":    count,
		"ticks":    func(text string) []string { return strings.Split(text, "`") },
		"odd":      func(i int) bool { return i%2 == 1 },
		"sentence": sentence,
		"size":     func(bytes int64) string { return humanize.IBytes(uint64(bytes)) },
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
	for field, label := range map[string]string{"agentName ": "The name ", "content ": "The message ", "url ": "The URL ", "podId ": "A pod ", "tools ": "The tools ", "search ": "The search ", "file ": "The file "} {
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

func count(n int, noun string) string { return english.Plural(n, noun, "") }
