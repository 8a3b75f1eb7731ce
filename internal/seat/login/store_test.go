package login_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/seat/login"
	"github.com/usher/usher/internal/sys/dirs"
)

func withConfig(t *testing.T, content string) (d dirs.Dirs, read func() string) {
	t.Helper()
	d = dirs.Dirs{State: t.TempDir()}
	path := filepath.Join(d.State, "config.json")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return d, func() string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
}

func TestASecondLoginDisplacesNothing(t *testing.T) {
	d, read := withConfig(t, `{"theme":"dark","active":"default","instances":{"default":{"url":"https://one.example.com/","token":"one","extra":1}}}`)
	if err := login.Save(d, login.Login{URL: "https://two.example.com", Token: "two"}); err != nil {
		t.Fatal(err)
	}
	for named, want := range map[string]string{"": "https://two.example.com", "default": "https://one.example.com", "https://one.example.com": "https://one.example.com"} {
		if client, err := login.Client(d, nil, named); err != nil || client.URL() != want {
			t.Errorf("%q: %v, %v", named, client, err)
		}
	}
	if _, err := login.Client(d, nil, "https://three.example.com"); err == nil || !strings.Contains(err.Error(), "usher login") {
		t.Errorf("a token was lent to another instance: %v", err)
	}
	if !strings.Contains(read(), `"theme"`) || !strings.Contains(read(), `"extra"`) {
		t.Errorf("unknown fields were lost:\n%s", read())
	}
}

func TestACorruptConfigIsNotOverwritten(t *testing.T) {
	d, read := withConfig(t, "{torn")
	if err := login.Save(d, login.Login{URL: "https://example.com"}); err == nil || read() != "{torn" {
		t.Errorf("%v, leaving %q", err, read())
	}
}
