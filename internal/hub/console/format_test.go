package console

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzLocalPath(f *testing.F) {
	for _, seed := range []string{"/device", "//elsewhere.example", `/\elsewhere.example`, "/\t/elsewhere.example", "https://elsewhere.example", "/.//elsewhere.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, next string) {
		// Browsers drop tabs and line ends, and read a backslash as a slash.
		seen := strings.NewReplacer("\t", "", "\n", "", "\r", "", `\`, "/").Replace(localPath(next))
		if u, err := url.Parse(seen); strings.HasPrefix(seen, "//") || err == nil && (u.Host != "" || u.Scheme != "") {
			t.Fatalf("%q leads to %q", next, seen)
		}
	})
}
