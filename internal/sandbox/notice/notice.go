// Package notice keeps a launch quiet: it picks the warnings that the user has
// not yet been given for the same files, and puts the gravest first.
package notice

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	version = 1
	// maxRemembered is the most warnings that are remembered. The oldest go first.
	maxRemembered = 2 * policy.MaxRules
	maxLines      = 8
)

// A record lists the warnings that were given. To lose it costs only a
// repetition, so it needs no lock, and a failure to save it stops nothing.
type record struct {
	Version int      `json:"version"`
	Given   []string `json:"given"`
}

// Lines returns what to print of a sandbox's warnings, and remembers them. The
// minor ones share a line.
func Lines(d dirs.Dirs, owner string, warnings []policy.Note) []string {
	if len(warnings) == 0 {
		return nil
	}
	news := pickNews(filepath.Join(d.Live(), "warned.json"), owner, warnings)
	slices.SortStableFunc(news, func(a, b policy.Note) int { return cmp.Compare(rank(b), rank(a)) })
	var lines []string
	for i, note := range news {
		if i > 0 && rank(note) == policy.Minor || i == maxLines {
			lines[i-1] += fmt.Sprintf(" (and %d more)", len(news)-i)
			break
		}
		lines = append(lines, printable.Quote(d.Short(note.Source)+": "+note.Message))
	}
	if len(lines) > 0 {
		lines[len(lines)-1] += "; see usher explain"
	}
	return lines
}

// rank lifts what usher itself has found above a remark on a line of settings.
func rank(note policy.Note) policy.Rank {
	if filepath.IsAbs(note.Source) {
		return note.Rank
	}
	return max(note.Rank, policy.Action)
}

func pickNews(path, owner string, warnings []policy.Note) (news []policy.Note) {
	var r record
	if text, err := os.ReadFile(path); err != nil || json.Unmarshal(text, &r) != nil || r.Version != version {
		r = record{Version: version}
	}
	given := make(map[string]bool, len(r.Given))
	for _, id := range r.Given {
		given[id] = true
	}
	before, contents := len(r.Given), make(map[string][sha256.Size]byte)
	for _, note := range warnings {
		// A flag was typed for this very launch.
		if note.Repeat || strings.HasPrefix(note.Source, "-") {
			news = append(news, note)
		} else if id := identify(note, owner, contents); !given[id] {
			news, r.Given, given[id] = append(news, note), append(r.Given, id), true
		}
	}
	if len(r.Given) > before {
		r.Given = r.Given[max(0, len(r.Given)-maxRemembered):]
		text, _ := json.Marshal(r)
		_ = atomicfile.Write(path, text, atomicfile.Options{})
	}
	return news
}

// identify ties a warning to the content of the file that it is about, in
// every workspace, or else to the sandbox's owner.
func identify(note policy.Note, owner string, contents map[string][sha256.Size]byte) string {
	about := owner
	if file := fileOf(note.Source); filepath.IsAbs(file) {
		if _, known := contents[file]; !known && filepath.Base(file) != ".claude.json" { // which every run rewrites
			text, _ := survey.ReadFile(file)
			contents[file] = sha256.Sum256(text)
		}
		about = fmt.Sprintf("%x", contents[file])
	}
	return fmt.Sprintf("%.10x", sha256.Sum256([]byte(about+"\x00"+note.Source+"\x00"+note.Message)))
}

// fileOf drops the line and column from a source.
func fileOf(source string) string {
	for range 2 {
		if rest, ok := strings.CutSuffix(strings.TrimRight(source, "0123456789"), ":"); ok {
			source = rest
		}
	}
	return source
}
