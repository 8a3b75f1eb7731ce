package slash

import (
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/usher/usher/internal/policy"
)

func TestWords(t *testing.T) {
	for text, want := range map[string][]string{
		``:                      nil,
		" a \tb ":               {"a", "b"},
		`"my docs" it\'s a\ b`:  {"my docs", "it's", "a b"},
		`~/'a "b'c "\"\x" '\'`:  {`~/a "bc`, `"\x`, `\`},
		`$HOME * $(id) ; '' #a`: {"$HOME", "*", "$(id)", ";", "", "#a"},
	} {
		if got, err := words(text); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{`it's`, `"a`, `a\`} {
		if got, err := words(text); err == nil {
			t.Errorf("%s: got %q", text, got)
		}
	}
}

func TestPathsAreNotCommands(t *testing.T) {
	for line, want := range map[string]bool{" /add-dir  a": true, "/help": true, "/bin/ls": false, "/": false, "ls /add-dir": false, "/run.sh": false} {
		if _, _, got := Split(line); got != want {
			t.Errorf("%q: got %v", line, got)
		}
	}
}

func FuzzWords(f *testing.F) {
	f.Add(`a 'b`, `"c\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		_, _ = words(a)
		got, err := words(policy.ShellWord(a) + " " + policy.ShellWord(b))
		if utf8.ValidString(a) && utf8.ValidString(b) && !slices.Equal(got, []string{a, b}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
