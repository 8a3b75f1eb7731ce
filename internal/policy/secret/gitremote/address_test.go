package gitremote

import (
	"strings"
	"testing"
)

func TestAddresses(t *testing.T) {
	for raw, want := range map[string]string{
		"https://GitHub.com:443/acme/app.git/":      "https://github.com/acme/app.git",
		"https://me@git.example.com:8443/a%20b/app": "https://me@git.example.com:8443/a%20b/app",
		"git@github.com:acme/app.git":               "https://github.com/acme/app.git",
		"ssh://git@gitlab.com:22/group/sub/app":     "https://gitlab.com/group/sub/app",
	} {
		if got, err := ParseAddress(raw); err != nil || got.String() != want {
			t.Errorf("%s: got %s, %v; want %s", raw, got, err, want)
		}
	}
	for raw, want := range map[string]string{
		"git@git.example.com:app.git":            "over SSH",
		"ssh://git@github.com:2222/acme/app":     "over SSH",
		"http://git.example.com/app":             "https://",
		"../app":                                 "https://",
		"ext::sh -c hunter2":                     "https://",
		"https://me:hunter2@git.example.com/app": "password",
		"https://ghp_hunter2@github.com/a/app":   "token",
		"https://*.example.com/app":              "host",
		"https://git.example.com/app/../vault":   "plain path",
		"https://git.example.com/**":             "plain path",
		"https://git.example.com/app?hunter2":    "plain path",
	} {
		if _, err := ParseAddress(raw); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v; want an error about %q", raw, err, want)
		}
	}
}

func TestPatterns(t *testing.T) {
	if got, err := ParsePattern("refs/heads/agent/*"); got != "agent/*" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"", "refs/tags/*", "a b", "fix-[0-9]", "agent/", "HEAD", "--force"} {
		if _, err := ParsePattern(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
	for branch, want := range map[string]bool{"agent/a/b": true, "fix": true, "fixed": false, "agent": false, "my/agent/a": false, "agent/a.lock": false} {
		if got := (Patterns{"agent/*", "fix"}).Match(branch); got != want {
			t.Errorf("%s: got %v", branch, got)
		}
	}
}
