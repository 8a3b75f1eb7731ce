package git

import (
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/printable"
)

// Changes hold the new values of each key that differs between two configs. A
// key that was removed has none.
type Changes map[string][]string

func values(text string) Changes {
	entries, _ := parseConfig("", text) // git would stop at the same place
	all := make(Changes)
	for _, e := range entries {
		all[e.key] = append(all[e.key], e.value)
	}
	return all
}

// Compare returns what leads from one config's text to another's.
func Compare(from, to string) Changes {
	before, changes := values(from), values(to)
	for key, old := range before {
		if slices.Equal(old, changes[key]) {
			delete(changes, key)
		} else if changes[key] == nil {
			changes[key] = nil
		}
	}
	return changes
}

// Without returns the changes to the keys that the others leave alone.
func (c Changes) Without(others Changes) Changes {
	c = maps.Clone(c)
	maps.DeleteFunc(c, func(key string, _ []string) bool {
		_, taken := others[key]
		return taken
	})
	return c
}

// A NewRepository is one that a sandbox is making.
type NewRepository struct{ Git, Tree string }

// Harmless returns the changes that can go into a real config unasked: which
// branch tracks which, and the least that a new repository, if any, needs.
func (c Changes) Harmless(outside string, made *NewRepository) Changes {
	c, existing := maps.Clone(c), values(outside)
	maps.DeleteFunc(c, func(key string, values []string) bool {
		harmless := func(value string) bool { return made != nil && len(values) == 1 && made.needs(key, value) }
		if _, isMerge := subsection(key, "branch", "merge"); isMerge {
			harmless = func(value string) bool { return strings.HasPrefix(value, "refs/") }
		} else if _, isRemote := subsection(key, "branch", "remote"); isRemote {
			harmless = func(value string) bool { return value == "." || existing["remote."+value+".url"] != nil }
		} else if values == nil {
			return true
		}
		return !printable.Is(key) || slices.ContainsFunc(values, func(value string) bool { return !harmless(value) || !printable.Is(value) })
	})
	return c
}

func (r *NewRepository) needs(key, value string) bool {
	switch key {
	case "core.repositoryformatversion":
		return value == "0" || value == "1"
	case "core.filemode", "core.bare", "core.logallrefupdates", "core.symlinks", "core.ignorecase":
		return value == "true" || value == "false"
	case "extensions.objectformat", "extensions.refstorage":
		return slices.Contains([]string{"sha1", "sha256", "files", "reftable"}, value)
	case "core.worktree":
		rel, err := filepath.Rel(r.Git, r.Tree)
		return value == r.Tree || err == nil && value == rel
	}
	return false
}

// Apply makes the changes in a config's text, key by key. The rest stays as it is written.
func (c Changes) Apply(text string) (string, error) {
	for _, key := range slices.Sorted(maps.Keys(c)) {
		text = set(text, key, c[key])
	}
	got, err := values(text), error(nil)
	for key, want := range c {
		if !slices.Equal(got[key], want) {
			err = errors.New("it is not a config that usher can edit; run git config outside")
		}
	}
	return text, err
}

func set(text, key string, values []string) string {
	text = normalised(text)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	section := key[:strings.LastIndexByte(key, '.')+1]
	entries, _ := parseConfig("", text)
	var added config
	for _, value := range values {
		added = append(added, entry{key: key, value: value})
	}
	lines := added.String()
	_, bare, _ := strings.Cut(lines, "\n")
	for _, e := range slices.Backward(entries) { // so that the places of the others hold
		if name, ok := strings.CutPrefix(e.key, section); !ok || strings.Contains(name, ".") {
			continue
		}
		from, to := len(strings.TrimRight(text[:e.from], " \t")), e.to
		if !strings.HasSuffix(text[:to], "\n") {
			to++
		}
		before, kept, after := text[:from], text[from:to], text[to:]
		if e.key == key {
			kept = ""
			if !strings.HasSuffix(before, "\n") {
				kept = "\n"
			} else if header := strings.LastIndexByte(before[:from-1], '\n') + 1; bare == "" && before[header] == '[' && strings.HasSuffix(before, "]\n") && (after == "" || after[0] == '[') {
				before = before[:header] // the section is empty now
			}
		}
		text, lines, bare = before+kept+bare+after, "", ""
	}
	return text + lines
}
