package git

import (
	"slices"
	"testing"
)

var configSamples = []string{
	"[core]\n\thooksPath = .githooks\n",
	"\uFEFF[Core]\r\nHooksPath=a b ; comment\r\n",
	"[core] hookspath = x # c\n[a.B]\nk = \"  q;#\" r \n",
	"[a \"S.\\\"u\\\\b]\"]\nk = one \\\n  two\\n\\t\nempty =\n",
	"; only\n# comments",
	"[a]\nk = é\xff\n[a \"\"]k=\"\" v",
}

func TestConfigIsReadAsGitReadsIt(t *testing.T) {
	m := newMachine(t)
	for _, text := range configSamples {
		m.write("sample", text)
		entries, err := readConfig(m.path("sample"))
		var got string
		for _, e := range entries {
			got += e.key + "\n" + e.value + "\x00"
		}
		if want := m.git(".", "config", "--file", "sample", "--list", "-z"); err != nil || got != want {
			t.Errorf("%q: got %q, %v; git reads %q", text, got, err, want)
		}
	}
}

// What is written must read back the same, or a harmless value could smuggle
// in another setting.
func FuzzConfig(f *testing.F) {
	for _, text := range configSamples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, _ := parseConfig("", text)
		if second, err := parseConfig("", first.String()); err != nil || !slices.Equal(first, second) {
			t.Errorf("%q became %q, %v", first, second, err)
		}
	})
}
