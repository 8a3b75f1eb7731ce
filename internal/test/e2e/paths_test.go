//go:build linux

package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func (w world) settings(filesystem string) string {
	return w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"filesystem": {`+filesystem+`}}}`)
}

func TestWorkspaceMayHaveAnyNameOrLieBehindALink(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		dir := w.Mkdir(w.Home, `my code/[é] {a,b} "q" 'r' $x; *%h`)
		w.Write(dir+"/sub/.env", "secret")
		link := w.Symlink(dir, w.Outside+"/link")
		w.inside("git init -q; touch file; git add file; git commit -qm first", "-C", link)
		w.guarded("-C", dir)
		w.equal(w.inside("cat sub/.env", "-C", link), "secret")
		w.Workspace = link
		w.refused("cat sub/.env", "--hide", "**/.env")
	})
}

func TestLinkedAndDanglingDeniesNeitherStopTheLaunchNorLeak(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(w.Outside+"/dotfiles/vault/key", "secret")
		w.Symlink(w.Outside+"/dotfiles/vault", "vault")
		w.Symlink("nowhere", "dangling")
		w.Symlink("loop", "loop")
		w.Symlink("missing", ".envrc")
		w.outside(newRepo + "mv .git/hooks hooks; ln -s ../hooks .git/hooks")
		w.equal(w.inside("cat vault/key", "--add-dir", w.Outside), "secret")
		w.settings(`"denyRead": ["./vault", "./dangling", "./loop"]`)
		w.inside("! cat vault/key && ! cat ../outside/dotfiles/vault/key && touch hooks/pre-commit && ! rm .git/hooks", "--add-dir", w.Outside)
		w.outside("test ! -e hooks/pre-commit")
	})
}

func TestMissingGrantIsANoteAndAFileCanBeARoot(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		state := w.Write(w.Home+"/state.json", "")
		w.settings(`"allowWrite": ["~/absent", "~/state.json"]`)
		r := w.try("echo saved >~/state.json")
		w.contains(r.Stderr, "absent")
		w.equal(w.Read(state), "saved\n")
		r = w.try("touch ran", "--add-dir", "~/absent")
		w.equal(fmt.Sprint(r.Code, w.Exists("ran"), w.Exists("~")), "125 false false")
	})
}

func TestDirectoriesAddedByEveryRouteAreJoined(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("mkdir ~/file ~/flag ~/first ~/second")
		file := w.settings(`"allowWrite": ["~/file"]`)
		before := w.Read(file)
		w.Must("add-dir", "~/first")
		w.Must("add-dir", "~/second")
		w.inside("for dir in file flag first second; do echo $dir >~/$dir/mark; done", "--add-dir", "~/flag")
		w.equal(w.outside("echo $(cat ~/*/mark)"), "file first flag second")
		w.equal(w.Read(file), before)
	})
}

func TestWithoutTheGatePatternsCoverTheirMatchesAndWatchForMore(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		w.Machine = kit.NoLandlock
		w.Write("svc/a/prod.env", "")
		w.settings(`"denyWrite": ["./svc/*/prod.env"]`)
		w.contains(w.Must("explain"), "svc/a/prod.env", "watched")
		s := w.open()
		if s.can("echo >>svc/a/prod.env") || !s.can("echo >>svc/a/dev.env") {
			t.Error("the pattern does not cover exactly its match")
		}
		w.Write("svc/b/prod.env", "")
		s.eventuallyCannot("true >>svc/b/prod.env")
		w.contains(s.end(), "svc/b/prod.env appeared")
	})
}

func (w world) fill(dir string, files int) {
	for i := range files {
		sub := fmt.Sprint(dir, "/", i/1000)
		if i%1000 == 0 {
			w.Mkdir(sub)
		}
		must(w.T, os.WriteFile(fmt.Sprint(sub, "/", i), nil, 0o666))
	}
}

func TestHideTakesAPatternOfBracesAlone(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write("a.pem", "secret")
		w.inside("cat a.pem")
		w.refused("cat a.pem", "--hide", "{a,b}.pem")
	})
}

func TestLargeTreeCanBeDenied(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kit.Ordinary())
	w.fill(w.Workspace+"/data", 20_000)
	w.inside("cat data/19/19999")
	w.refused("cat data/19/19999", "--hide", "data/**")
}

func TestWithoutTheGateProtectionReturnsWhenAFileIsReplacedFromOutside(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		w.Machine = kit.NoLandlock
		w.outside(newRepo)
		s := w.open()
		w.inside("true") // a second sandbox takes nothing with it when it ends
		if s.can("true >>.git/config") {
			t.Error("the config is writable")
		}
		w.outside("git config user.name maintainer")
		s.eventuallyCannot("true >>.git/config")
		if !s.can("git config user.name | grep maintainer") {
			t.Error("the new config is not seen inside")
		}
	})
}

func TestForcedStopLeavesNoPlaceholder(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		w.outside(newRepo)
		before := w.outside("find .")
		s := w.open("--hide", "absent")
		w.equal(w.outside("find ."), before)
		must(t, s.cmd.Process.Kill())
		s.end()
		w.equal(w.outside("find ."), before)
	})
}

func TestGrantByNameOverridesAProtectedFile(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(".vscode/launch-notes.md", "1")
		w.Write(".vscode/tasks.json", "1")
		w.outside(newRepo + "git switch -qc notes; echo 2 >.vscode/launch-notes.md; git commit -qam notes\n" +
			"git switch -qc tasks; echo 2 >.vscode/tasks.json; git commit -qam tasks; git switch -q main")
		w.equal(w.inside("git switch -q notes; git status --porcelain"), "")
		w.refused("echo >.vscode/tasks.json", "--backend", "bwrap")
		w.equal(w.inside("git switch -q tasks; git status --porcelain; cat .vscode/tasks.json", "--add-dir", ".vscode/tasks.json"), "2")
	})
}

func TestAGrantByNameLastsWhileItsFileIsReplaced(t *testing.T) {
	w := ordinaryWorld(t)
	w.Write(".vscode/tasks.json", "1")
	s := w.open("--add-dir", ".vscode/tasks.json")
	s.can("rm .vscode/tasks.json")
	w.Must("add-dir", "--no-save", w.Outside) // every path is looked at again
	s.can("echo 2 >.vscode/tasks.json")
	s.end()
	w.equal(w.outside("cat .vscode/tasks.json"), "2")
}

func TestTemporaryFilesAndStateInTheHomeWork(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Vars = []string{"TMPDIR=" + w.Outside}
		w.equal(w.inside("touch /tmp/x; f=$(mktemp); bash -c 'cat >$0 <<<here' $f; cat $f"), "here")
		w.inside("mkdir ~/.tool.lock; echo saved >~/.tool.tmp; mv ~/.tool.tmp ~/.tool.json; rmdir ~/.tool.lock")
		w.equal(w.inside("test ! -e /tmp/x; cat ~/.tool.json"), "saved")
		w.equal(w.Read(w.Home, ".tool.json"), "")
	})
}
