package settings_test

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/usher/usher/internal/test/kit"
)

// can reports whether a script succeeds in a sandbox that did start.
func can(w *kit.World, script string) bool {
	w.T.Helper()
	result := w.Run("run", "--", "sh", "-c", script)
	if result.Code == 125 {
		w.T.Fatalf("usher refused: %s", result.Stderr)
	}
	return result.Code == 0
}

func TestTrustDecidesWhatTheKernelAllows(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		w.Write(w.Workspace+"/.usher/settings.json", `{"permissions": {"additionalDirectories": ["`+w.Outside+`"]}}`)
		write := "touch " + w.Outside + "/a"
		if got := w.Run("trust"); got.Code != 1 || !strings.Contains(got.Stdout, w.Outside) || !strings.Contains(got.Stderr, "--yes") {
			t.Errorf("with no terminal: %+v", got)
		}
		if got := w.Run("run", "--", "sh", "-c", write); got.Code == 0 || !strings.Contains(got.Stderr, "usher trust") {
			t.Errorf("before trust: %+v", got)
		}
		w.Must("trust", "--yes", "-C", w.Symlink(w.Workspace, w.Home+"/alias"))
		if !can(w, write) || !strings.Contains(w.Must("trust"), "already") {
			t.Error("the trusted grant does not hold")
		}
		if w.Must("trust", "--revoke"); can(w, write) {
			t.Error("the grant outlived the trust")
		}
	})
}

func TestTrustAsksAtATerminal(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Workspace+"/.mcp.json", `{"mcpServers": {"wiki": {"command": "wiki-server"}}}`)
	for _, answer := range []string{"\n", "y\n"} {
		keyboard, tty, err := pty.Open()
		if err != nil {
			t.Fatal(err)
		}
		defer keyboard.Close()
		defer tty.Close()
		_, _ = io.WriteString(keyboard, answer)
		cmd := w.Command("trust")
		cmd.Stdin = tty
		got := w.Finish(cmd)
		accepted := answer == "y\n"
		if !strings.Contains(got.Stdout, "wiki-server") || (got.Code == 0) != accepted || (w.Run("trust").Code == 0) != accepted {
			t.Errorf("answer %q: %+v", answer, got)
		}
	}
}

func TestALinkMadeInsideMovesNoGrant(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		w.Write(w.Workspace+"/.usher/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["missing", "cache-*"]}}}`)
		w.Must("trust", "--yes")
		shared := w.Mkdir(w.Root, "shared")
		w.Must("add-dir", w.Mkdir(shared, "saved"))
		w.Must("add-dir", "--user", w.Mkdir(shared, "everywhere"))
		w.Must("run", "--", "sh", "-c", `ln -s "$0" missing && ln -s "$0" cache-1`, w.Outside)
		for _, name := range []string{"/saved", "/everywhere"} {
			if err := os.Remove(shared + name); err != nil {
				t.Fatal(err)
			}
			w.Symlink(w.Outside, shared+name)
		}
		write := "touch " + w.Outside + "/a"
		if can(w, write) {
			t.Error("a link widened a later launch")
		}
		if w.Must("add-dir", w.Outside); !can(w, write) {
			t.Error("the directory cannot be written even when granted")
		}
	})
}

func TestImportedRulesReachTheKernel(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		for _, name := range []string{"a/b/.env", "live.pem", "demo.pem", "app/[id]/page", "go.sum"} {
			w.Write(w.Workspace+"/"+name, "text")
		}
		const rules = `{"permissions": {"deny": ["Read(.env)", "Read(*.pem)", "Read(!demo.pem)", "Read(app/[id])", "Edit(/go.sum)"]}}`
		file := w.Write(w.Workspace+"/.claude/settings.json", rules)
		const probe = `for f in a/b/.env live.pem demo.pem 'app/[id]/page' go.sum; do grep -l text "$f"; done; touch go.sum && echo changed; true`
		if got := w.Must("run", "--", "sh", "-c", probe); got != "demo.pem\ngo.sum\n" {
			t.Errorf("with the rules: %q", got)
		}
		if got := w.Must("run", "--no-import", "--", "sh", "-c", probe); strings.Count(got, "\n") != 6 {
			t.Errorf("without them: %q", got)
		}
		if w.Read(file) != rules {
			t.Error("the imported file was changed")
		}
	})
}

func TestSettingsFlagsAndSavedGrantsAddUp(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	file, flagged, saved := w.Write(w.Home+"/state.json", ""), w.Mkdir(w.Outside, "flagged"), w.Mkdir(w.Outside, "saved")
	w.Write(w.Home+"/.claude/settings.json", `{"sandbox": {"excludedCommands": ["sh *"], "filesystem": {"allowWrite": ["~/state.json", "~/absent"]}}}`)
	w.Must("add-dir", saved)
	got := w.Run("run", "--add-dir", flagged, "--", "sh", "-c", `for f; do echo x > "$f"; done`, "sh", file, flagged+"/a", saved+"/a", w.Outside+"/a")
	if w.Read(file)+w.Read(flagged, "a")+w.Read(saved, "a") != "x\nx\nx\n" || !strings.Contains(got.Stderr, "absent") {
		t.Errorf("not every grant held, or the missing one went unmentioned: %+v", got)
	}
	if w.Exists(w.Outside, "a") || w.Exists(w.Home, "absent") {
		t.Error("an excluded command left the sandbox, or a missing path was created")
	}
}

func TestBrokenSettingsStartNothing(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	w.Must("init")
	file := w.Workspace + "/.usher/settings.json"
	if !can(w, "true") || w.Run("init").Code != 1 {
		t.Error("init must write settings that work, and only once")
	}
	refuses := func(want string) {
		t.Helper()
		if got := w.Run("run", "--", "touch", "ran"); got.Code != 125 || !strings.Contains(got.Stderr, want) || w.Exists(w.Workspace, "ran") {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
	w.Write(file, "{\n  \"sandbox\": {\"filesystem\": {\"denyRaed\": []}}\n}")
	refuses(file + `:2:30: unknown key "sandbox.filesystem.denyRaed"; did you mean`)
	if err := os.Chmod(file, 0); err != nil {
		t.Fatal(err)
	}
	refuses("permission denied; check its owner and mode")
}
