package conversation

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/usher/usher/internal/sys/rawjson"
)

// Claude returns Claude Code's format.
func Claude() *Format {
	return &Format{
		Dir: claudeDir, Resume: []string{"claude", "--resume"}, rewrite: rewriteClaude,
		resumeWords: []string{"--resume", "-r", "--continue", "-c", "--from-pr"},
	}
}

// claudeDir has a dash for each UTF-16 unit that is no letter or digit, and a
// hash in place of what is too long.
func claudeDir(workspace string) string {
	const longest = 200
	var name []byte
	var hash int32
	for _, unit := range utf16.Encode([]rune(workspace)) {
		hash = hash*31 + int32(unit)
		if r := rune(unit); r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	if len(name) > longest {
		name = strconv.AppendInt(append(name[:longest], '-'), max(int64(hash), -int64(hash)), 36)
	}
	return "projects/" + string(name)
}

type claudeLine struct {
	Parent    *string   `json:"parentUuid"`
	Sidechain bool      `json:"isSidechain"`
	Type      string    `json:"type"`
	UUID      string    `json:"uuid"`
	Session   string    `json:"sessionId"`
	Cwd       string    `json:"cwd"`
	Time      time.Time `json:"timestamp"`
	Message   struct {
		ID      string  `json:"id,omitempty"`
		Role    string  `json:"role"`
		Model   string  `json:"model,omitempty"`
		Content content `json:"content"`
	} `json:"message"`
}

func (l claudeLine) isMessage() bool {
	return !l.Sidechain && (l.Type == "user" || l.Type == "assistant")
}

func rewriteClaude(lines [][]byte, c *Copy) error {
	var links []link
	var last string
	results := make(map[string][]claudeLine) // by the line with their call
	for _, text := range lines {
		var l claudeLine
		if json.Unmarshal(text, &l) != nil || l.UUID == "" {
			continue
		}
		parent := *cmp.Or(l.Parent, new(""))
		links = append(links, link{l.UUID, parent, text})
		if l.isMessage() {
			last = l.UUID
		}
		if l.isMessage() && len(l.Message.Content) > 0 && l.Message.Content[0].Type == "tool_result" {
			results[parent] = append(results[parent], l)
		}
	}
	c.name = c.ID + extension
	var parent *string
	done := make(map[string]bool)
	add := func(l claudeLine) {
		if done[l.UUID] || !l.isMessage() {
			return
		}
		done[l.UUID] = true
		m := &l.Message
		m.ID, m.Role, m.Model, m.Content = word(m.ID), l.Type, word(m.Model), c.keep(l.Type, m.Content)
		if len(m.Content) > 0 {
			l.Parent, l.UUID, l.Session, l.Cwd = parent, newID(), c.ID, c.workspace
			parent = &l.UUID
			c.add(rawjson.Encode(l))
		}
	}
	// The results of calls that were made together branch off, one from each call.
	var waiting []claudeLine
	for _, text := range lineage(links, last) {
		var l claudeLine
		_ = json.Unmarshal(text, &l) // it was read above
		if l.Type == "user" {
			for _, result := range waiting {
				add(result)
			}
			waiting = nil
		}
		waiting = append(waiting, results[l.UUID]...)
		add(l)
	}
	return nil
}
