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
		if second, err := parseConfig("", first.String()); err != nil || !slices.EqualFunc(first, second, func(a, b entry) bool { return a.key == b.key && a.value == b.value }) {
			t.Errorf("%q became %q, %v", first, second, err)
		}
	})
}

// An edit makes its changes and no others, or fails.
func FuzzApply(f *testing.F) {
	for _, from := range configSamples {
		for _, to := range configSamples {
			f.Add(from, to)
		}
	}
	f.Add("[a] k = 1\n\tj = 2 # note\n[b]\n\tk\n[c]\n\tk = 1", "[a]\nj=3\n[c]\nk=1\nk=2")
	f.Fuzz(func(t *testing.T, from, to string) {
		if _, err := parseConfig("", from); err != nil {
			return
		}
		if got, err := Compare(from, to).Apply(from); err == nil && len(Compare(got, to)) > 0 {
			t.Errorf("%q became %q, which differs from %q", from, got, to)
		}
	})
}
