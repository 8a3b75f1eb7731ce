package git

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

const (
	maxIncludeDepth = 10 // as git
	maxIncludes     = 100
)

// An entry is one setting. In its key, all but the subsection is lower case.
type entry struct {
	key, value, file string
	from, to         int // its place in the normalised text
}

// A config holds settings in the order in which git reads them.
type config []entry

func (c config) last(key string) entry {
	for _, e := range slices.Backward(c) {
		if e.key == key {
			return e
		}
	}
	return entry{}
}

func (c config) get(key string) string { return c.last(key).value }

func (c config) enabled(key string) bool {
	return !slices.Contains([]string{"", "false", "no", "off", "0"}, strings.ToLower(c.get(key)))
}

// String returns the settings as a config file.
func (c config) String() string {
	var text strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var open string
	for _, e := range c {
		dot := strings.LastIndexByte(e.key, '.')
		if section := e.key[:dot]; section != open {
			open = section
			if name, sub, ok := strings.Cut(section, "."); ok {
				section = name + ` "` + escape.Replace(sub) + `"`
			}
			fmt.Fprintf(&text, "[%s]\n", section)
		}
		value := escape.Replace(e.value)
		if strings.ContainsAny(value, "#;\t\r") || strings.TrimSpace(value) != value || value == "" {
			value = `"` + value + `"`
		}
		fmt.Fprintf(&text, "\t%s = %s\n", e.key[dot+1:], value)
	}
	return text.String()
}

// readConfig reads one file. After an error it returns what came before.
func readConfig(file string) (config, error) {
	data, err := survey.ReadFile(file)
	if err != nil {
		return nil, err
	}
	return parseConfig(file, string(data))
}

// A loader reads config files with their includes.
type loader struct {
	dirs    dirs.Dirs
	applies func(condition, file string) bool

	config config
	files  []string // every file that git could read, whether or not it exists
	errs   []error
}

func (l *loader) load(file string, depth int) {
	if depth > maxIncludeDepth || len(l.files) >= maxIncludes {
		l.errs = []error{fmt.Errorf("%s is past the limit of %d included files, %d deep", file, maxIncludes, maxIncludeDepth)}
		return
	}
	l.files = append(l.files, file)
	entries, err := readConfig(file)
	if err != nil && !survey.Missing(err) {
		l.errs = append(l.errs, err)
	}
	for _, e := range entries {
		scope, isPath := strings.CutSuffix(e.key, ".path")
		condition, conditional := strings.CutPrefix(scope, "includeif.")
		if !isPath || e.value == "" || scope != "include" && !conditional {
			l.config = append(l.config, e)
			continue
		}
		before := len(l.config)
		l.load(l.dirs.Abs(e.value, filepath.Dir(file)), depth+1)
		if conditional && !l.applies(condition, file) {
			l.config = l.config[:before] // its files still count, as git reads them in other repositories
		}
	}
}

func normalised(text string) string {
	return strings.ReplaceAll(strings.TrimPrefix(text, "\uFEFF"), "\r\n", "\n")
}

// parseConfig reads the syntax that git-config(1) describes.
func parseConfig(file, text string) (config, error) {
	text = normalised(text)
	var out config
	var section string
	for rest := text; ; {
		if rest = strings.TrimLeft(rest, " \t\r\n"); rest == "" {
			return out, nil
		}
		start := len(text) - len(rest)
		var err error
		switch rest[0] {
		case '#', ';':
			_, rest, _ = strings.Cut(rest, "\n")
		case '[':
			section, rest, err = cutSection(rest[1:])
		default:
			var name, value string
			if name, value, rest, err = cutSetting(rest); err == nil && section != "" {
				out = append(out, entry{key: section + "." + name, value: value, file: file, from: start, to: len(text) - len(rest)})
			}
		}
		if err != nil {
			return out, fmt.Errorf("%s:%d: %w", file, 1+strings.Count(text[:start], "\n"), err)
		}
	}
}

// cutName splits off a run of letters, digits and the extra characters.
func cutName(text, extra string) (name, rest string) {
	rest = strings.TrimLeftFunc(text, func(r rune) bool {
		return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || strings.ContainsRune(extra, r)
	})
	return strings.ToLower(text[:len(text)-len(rest)]), strings.TrimLeft(rest, " \t")
}

func cutSection(text string) (section, rest string, err error) {
	section, rest = cutName(text, "-.")
	if strings.HasPrefix(rest, `"`) {
		sub := []byte{'.'}
		i := 1
		for ; i < len(rest) && rest[i] != '"' && rest[i] != '\n'; i++ {
			if rest[i] == '\\' && i+1 < len(rest) && rest[i+1] != '\n' {
				i++
			}
			sub = append(sub, rest[i])
		}
		section, rest = section+string(sub), strings.TrimPrefix(rest[i:], `"`)
	}
	rest, closed := strings.CutPrefix(rest, "]")
	if !closed || section == "" {
		return "", "", errors.New("malformed section header")
	}
	return section, rest, nil
}

func cutSetting(text string) (name, value, rest string, err error) {
	name, rest = cutName(text, "-")
	switch {
	case name != "" && (rest == "" || rest[0] == '\n'):
		return name, "true", rest, nil
	case name == "" || rest[0] != '=':
		return "", "", "", errors.New("expected name = value")
	}
	value, rest, err = cutValue(rest[1:])
	return name, value, rest, err
}

func cutValue(text string) (value, rest string, err error) {
	var out []byte
	var quoted bool
	kept := 0 // the length of out without unquoted space at its end
	for text != "" && text[0] != '\n' {
		c := text[0]
		text = text[1:]
		switch {
		case !quoted && (c == '#' || c == ';'):
			_, text, _ = strings.Cut(text, "\n")
			return string(out[:kept]), text, nil
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == 0:
			return "", "", errors.New("a value holds a NUL byte")
		case c != '\\':
			out = append(out, c)
		case text == "" || text[0] == '\n':
			text = strings.TrimPrefix(text, "\n")
		default:
			i := strings.IndexByte(`ntb\"`, text[0])
			if i < 0 {
				return "", "", errors.New("unknown escape in a value")
			}
			out, text = append(out, "\n\t\b\\\""[i]), text[1:]
		}
		kept = len(out)
	}
	if quoted {
		return "", "", errors.New("a quote is not closed")
	}
	return string(out[:kept]), text, nil
}
