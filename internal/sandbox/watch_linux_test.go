package sandbox_test

import (
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func outside(t *testing.T, w *kit.World, script string) {
	t.Helper()
	if result := w.Finish(w.Program("sh", "-ec", script)); result.Code != 0 {
		t.Fatalf("%s: %+v", script, result)
	}
}

func eventuallyFails(t *testing.T, sh *kit.Shell, line string) {
	t.Helper()
	kit.Eventually(t, line+" to fail", func() bool {
		_, ok := sh.Try(line)
		return !ok
	})
}

func TestWithoutTheGateProtectionReturnsWhenAFileIsReplacedFromOutside(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		outside(t, w, "git init -q; mkdir a; echo x > a/secret")
		sh := w.Shell("--hide", "a/secret")
		for range 3 {
			outside(t, w, "git config user.name owner; mv a/secret a/old; echo y > a/secret; rm a/old")
			eventuallyFails(t, sh, "test -w .git/config")
			eventuallyFails(t, sh, "test -r a/secret")
		}
		kit.Eventually(t, "the log to say so", func() bool { return strings.Contains(w.Must("log"), ".git/config was replaced from outside") })
	})
}

func TestAGrantedFileFollowsItsReplacement(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		file := w.Write(w.Outside+"/f", "old")
		sh := w.Shell("--allow-read", file)
		if err := os.Rename(w.Write(w.Outside+"/next", "new"), file); err != nil {
			t.Fatal(err)
		}
		eventuallyFails(t, sh, "grep -q old "+file)
		sh.Must("grep -q new " + file)
	})
}

func TestWithoutTheGateAMissingProtectedPathLeavesNoPlaceholderAndIsReportedIfItAppears(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		sh := w.Shell()
		if entries, _ := os.ReadDir(w.Workspace); len(entries) > 0 || sh.Must("ls -A") != "" {
			t.Fatalf("the workspace holds %v", entries)
		}
		sh.Must("mkdir .claude && echo {} > .claude/settings.json")
		sh.Stderr.Await(t, "WARNING: "+w.Workspace+"/.claude/settings.json appeared")
		eventuallyFails(t, sh, "test -w .claude/settings.json")
		sh.MustNot("mv .claude old")

		for _, create := range []string{"echo x > .envrc", "ln -s nowhere .mcp.json", "mkdir d; echo x > d/.env"} {
			contains(t, w.Run("run", "--hide", "**/.env", "--", "sh", "-c", create).Stderr, "WARNING", "appeared")
		}
		if quiet := w.Run("run", "--hide", "**/.env", "--", "touch", "ordinary"); quiet.Stderr != "" {
			t.Errorf("an ordinary write gave: %s", quiet.Stderr)
		}
	})
}

func TestWithoutTheGateALaterMatchOfAPatternIsCovered(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		sh := w.Shell("--hide", "**/*.pem")
		w.Write("a/b/key.pem", "x")
		sh.Stderr.Await(t, "key.pem appeared")
		sh.MustNot("cat a/b/key.pem")
	})
}

func TestWithoutTheGateACommondirThatAppearsIsMovedAside(t *testing.T) {
	asEachUser(t, func(t *testing.T, w *kit.World) {
		w.Machine = kit.NoLandlock
		outside(t, w, "git init -q")
		sh := w.Shell()
		sh.Must("echo ../elsewhere > .git/commondir")
		sh.Stderr.Await(t, "was moved aside")
		sh.End()
		result := w.Run("run", "--", "sh", "-c", "echo ../elsewhere > .git/commondir")
		if contains(t, result.Stderr, "was moved aside"); w.Exists(".git/commondir") {
			t.Error("it is still there")
		}
	})
}
