package sandbox_test

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestCommandsAboutThePolicyRefuseToRunInside(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write(".usher/settings.json", `{"sandbox": {"network": {"allowedDomains": ["api.example"]}}}`)
		sh := w.Shell()
		for _, args := range []string{"allow-host --user api.example", "add-dir", "approve 1", "deny 1", "requests", "remove-host api.example", "trust --yes", "why net api.example", "ps", "clean --all"} {
			output, ok := sh.Try("env -u USHER_SANDBOX /dev/.usher/usher " + args + " 2>&1")
			if contains(t, output, "does not work inside a sandbox"); ok {
				t.Errorf("%s exited 0", args)
			}
		}
		sh.Must("/dev/.usher/usher version")
	})
}

func TestANewDenyReachesARunningSandbox(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write(".env", "secret")
		w.Write("notes", "")
		w.Write(".usher/settings.json", `{}`)
		sh := w.Shell("--allow-host", "*.example")
		sh.Must("cat .env && echo >> notes")
		w.Write(".usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": [".env"]}}}`)
		eventuallyFails(t, sh, "cat .env")

		// An answer never runs ahead of the sandbox, nor lags behind the files.
		w.Write(w.Home+"/.config/usher/settings.json", `{"permissions": {"additionalDirectories": ["`+w.Outside+`"]},
			"sandbox": {"filesystem": {"denyWrite": ["notes"]}, "network": {"deniedDomains": ["api.example"]}}}`)
		mustFail(t, w.Run("why", "write", "notes"), "denied")
		sh.MustNot("echo >> notes")
		contains(t, sh.Must("curl -s http://api.example/"), "api.example is denied")
		mustFail(t, w.Run("why", "write", w.Outside), "a new launch would allow it")
		contains(t, w.Must("explain"), "it applies from the next launch")
		sh.MustNot("touch " + w.Outside + "/f")

		w.Write(".usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["notes"`)
		contains(t, w.Must("explain"), "their new denies do not hold")
		sh.Stderr.Await(t, "their new denies do not hold")
		sh.MustNot("cat .env")
	})
}

func TestADenyThatCannotReachRunningCommandsIsShownAsSuch(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write(".env", "secret")
		sh := w.Shell("--backend", "bwrap", "--name", "box")
		w.Write(".usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": [".env"]}}}`)
		contains(t, w.Must("why", "read", ".env"), "already running")
		contains(t, w.Must("explain"), "already running can still reach it")
		sh.Must("cat .env")
		if w.Run("exec", "box", "--", "cat", ".env").Code == 0 {
			t.Error("a later command reads it")
		}
	})
}

func TestWhyAndExplainDescribeTheRunningSandbox(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Write("secret", "")
		sh := w.Shell("--name", "box", "--hide", "secret")
		w.Must("add-dir", "--no-save", w.Outside)
		contains(t, w.Must("why", "write", w.Outside), "running sandbox box", "a new launch would deny it")
		mustFail(t, w.Run("why", "read", "secret"), "--hide")
		contains(t, w.Must("explain", "--json"), `"sandbox": "box"`, `"source": "--hide"`)
		mustFail(t, w.Run("why", "write", w.Outside, "--no-import"), "denied")

		w.Shell("--name", "other")
		contains(t, w.Must("why", "read", "secret"), "running sandbox other", "denied in sandbox box")
		contains(t, w.Must("explain"), "usher explain --name box")
		mustFail(t, w.Run("why", "read", "secret", "--name", "box"), "denied")
		sh.MustNot("cat secret")
	})
}

func TestARefusedGrantLeavesNoMark(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		lib, data := w.Mkdir(w.Outside, "lib"), w.Mkdir(w.Root, "data")
		w.Symlink(lib, "build")
		link := w.Symlink(data, lib+"/data")
		settings := w.Write(w.Root+"/settings.json", `{"permissions": {"additionalDirectories": ["build"]}}`)
		contains(t, w.Run("run", "--settings", settings, "--", "true").Stderr, "could have written the link")
		if w.Run("run", "--add-dir", lib, "--forward", "1", "--publish", "1", "--", "true").Code != 125 {
			t.Fatal("a loop of ports was not refused")
		}
		w.Must("run", "--add-dir", link, "--", "touch", data+"/f")

		w.Must("run", "--add-dir", lib, "--", "true")
		contains(t, w.Run("run", "--add-dir", link, "--", "true").Stderr, "could have written the link")
	})
}

func TestNamesCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	dir := w.Mkdir(w.Outside, "a\x1b[2J\nAdded b")
	w.Shell()
	for _, args := range [][]string{
		{"why", "write", dir}, {"add-dir", dir}, {"add-dir", dir}, {"add-dir"}, {"add-dir", dir + "/missing"},
		{"explain"}, {"remove-dir", dir}, {"remove-dir", dir}, {"log"},
	} {
		result := w.Run(args...)
		if text := result.Stdout + result.Stderr; strings.Contains(text, "\x1b") || strings.Contains(text, "\nAdded b") || !strings.Contains(text, `x1b[2J`) {
			t.Errorf("%q printed %q", args, text)
		}
	}
}

func TestAHintNamesTheCommandThatReachesTheSandbox(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	sh := w.Shell("-C", w.Outside, "--name", "box")
	contains(t, sh.Must("curl -s http://api.example/"), "usher allow-host api.example:80 -C "+w.Outside)
	contains(t, w.Must("allow-host", "api.example:80", "-C", w.Outside), "In force now in sandbox box")
	contains(t, w.Must("allow-host", "api.example", "-C", w.Mkdir(w.Outside, "sub")), "box runs in a directory above")
}

func TestAMalformedNumberInAFlagGetsTheNextStep(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	contains(t, w.Run("run", "--publish", "1:x", "--", "true").Stderr, `--publish: "1:x" is not valid; write a port`)
	contains(t, w.Run("log", "-n", "all").Stderr, `--lines: "all" is not valid; write a whole number`)
}
