package checkpoint_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

// randomChanges returns a script. Names are few, so that a file often meets a
// directory or a link in its place. Lines that fail are part of the game.
func randomChanges(r *rand.Rand, n int) string {
	names := []string{"a", "b", "c d", "-e", "é", "\xff", "new\nline"}
	path := func() string {
		parts := []string{"."}
		for range 1 + r.IntN(3) {
			parts = append(parts, names[r.IntN(len(names))/(1+r.IntN(3))])
		}
		return "'" + strings.Join(parts, "/") + "'"
	}
	script := "set +e; exec 2>/dev/null\n"
	for range n {
		p := path()
		script += []string{
			"mkdir -p " + p, "mkdir -p " + p, "rm -rf " + p, "mv -fT " + p + " " + path(), "ln -T " + p + " " + path(),
			fmt.Sprintf("echo %d > %s", r.IntN(100), p), fmt.Sprintf("echo %d >> %s", r.IntN(100), p), "true > " + p,
			fmt.Sprintf("rm -rf %s; seq %d > %[1]s", p, r.IntN(70_000)), "ln -sfT " + path() + " " + p,
			fmt.Sprintf("chmod %o %s", []int{0o755, 0o700, 0o555, 0o750, 0o500}[r.IntN(5)], p),
		}[r.IntN(11)] + "\n"
	}
	return script + "true"
}

func TestRandomChangesAreUndoneAndRedone(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		for seed := range uint64(12) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				w, r := newWorld(t, user), rand.New(rand.NewPCG(seed, 1))
				w.outside(randomChanges(r, 40))
				states := []map[string]string{tree(w.Workspace)}
				var ids []string
				for range 2 {
					w.inside(randomChanges(r, 40))
					states, ids = append(states, tree(w.Workspace)), append(ids, w.list().LastRun)
				}
				if maps.Equal(states[0], states[2]) {
					t.Fatal("nothing changed")
				}
				all := w.list().Checkpoints
				ids = append(ids, all[len(all)-1].ID)
				for _, i := range []int{1, 0, 2, 0} {
					w.Must("undo", ids[i], "--yes")
					w.same(states[i], tree(w.Workspace))
				}
			})
		}
	})
}

const repository = `git init -q; echo .env > .gitignore; echo one > a; git add .; git commit -qm one
git branch side; echo two >> a; git commit -qam unpushed; echo stashed >> a; git stash -q
echo staged > b; git add b; echo unsaved >> a; echo KEY=1 > .env; echo note > untracked; ln -s a link; chmod 751 b`

const repositoryState = "git for-each-ref; git stash list; git status --porcelain --ignored; git ls-files -s; git fsck --no-dangling; cat a b .env untracked; ls -lL link | cut -c1-10"

func TestTheRepositoryComesBack(t *testing.T) {
	for name, damage := range map[string]string{
		"reset":   "git reset -q --hard HEAD~; git clean -qfdx; git stash drop -q; git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now",
		"removal": "rm -rf .git ./* .env 2>/dev/null || test ! -e .git/objects",
	} {
		t.Run(name, func(t *testing.T) {
			kit.ForEachUser(t, func(t *testing.T, user kit.User) {
				w := newWorld(t, user)
				w.outside(repository)
				before := w.outside(repositoryState)
				w.inside(damage)
				w.has(w.Must("diff", "--stat"), "deleted", ".env", "branch side: deleted")
				w.has(w.fails("undo"), "--yes")
				if w.Exists(".env") {
					t.Fatal("the damage was not done, or was undone unasked")
				}
				w.has(w.Must("undo", "--yes"), "recreate  .env", "the stash: created", "To take this back", "!YOURS")
				if after := w.outside(repositoryState); after != before {
					t.Errorf("before:\n%s\nafter:\n%s", before, after)
				}
			})
		})
	}
}

func TestAnUndoInALinkedWorktreeLeavesTheOthersAlone(t *testing.T) {
	w := ordinary(t)
	w.outside("git init -q; echo one > a; git add .; git commit -qm one; git worktree add -qb feature ../linked")
	feature, main := w.outside("git rev-parse feature"), w.Workspace
	w.Workspace = w.Root + "/linked"
	w.inside("echo two >> a; git commit -qam two; git branch extra")
	theirs := w.outside("cd " + main + "; echo three > c; git add c; git commit -qm three; git pack-refs --all; git rev-parse main")
	w.Must("undo", "--yes")
	if got := w.outside("git rev-parse feature main; git branch --list extra; git status -s; git -C " + main + " status -s; git fsck --no-dangling"); got != feature+theirs {
		t.Errorf("got %q, want %q", got, feature+theirs)
	}
}

func TestTheUsersOwnChangesAreMarkedAndPathsCanBeNamed(t *testing.T) {
	w := ordinary(t)
	w.outside("echo 1 > theirs; echo 1 > mine")
	w.inside("echo 2 > theirs")
	w.outside("echo 2 > mine")
	w.has(w.Run("undo").Stdout, "mine  (YOURS", "theirs\n")
	w.has(w.fails("undo", "--yes", "--", "tehirs"), "check the spelling")
	w.has(w.fails("undo", "99", "--yes"), "no such checkpoint")
	w.Must("undo", "--yes", "--", "theirs")
	w.has(w.Read("theirs")+w.Read("mine"), "1\n2\n")
}

func TestAnAddedDirectoryIsCovered(t *testing.T) {
	w := ordinary(t)
	w.Write(w.Outside+"/f", "kept")
	sh := w.Shell("--checkpoint")
	w.Must("add-dir", "--no-save", w.Outside)
	sh.Must("rm ../outside/f")
	sh.End()
	w.Must("undo", "--yes")
	w.has(w.Read(w.Outside, "f"), "kept")
}

func TestAPlantedLinkLeadsNowhere(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := newWorld(t, user)
		w.Write(w.Outside+"/f", "BEYOND")
		w.outside("mkdir dir; echo mine > dir/f; echo mine > file; echo mine > hard")
		before, beyond := tree(w.Workspace), tree(w.Outside)
		w.inside("rm -r dir file; ln -s ../outside dir; ln -s ../outside/f file; ln -s ../outside/f .usher-undo")
		w.has(w.Must("diff")+w.outside("grep -rl BEYOND "+w.store()+" || true"), "!BEYOND", "!objects")
		w.outside("ln -f ../outside/f hard")
		w.Must("undo", "--yes")
		w.same(before, tree(w.Workspace))
		w.same(beyond, tree(w.Outside))
	})
}

func TestGuardedFilesAreRestoredOnlyByName(t *testing.T) {
	w := ordinary(t)
	w.outside("git init -q; echo OLD-SECRET > .env; echo old > .git/hooks/pre-commit; echo 1 > a")
	w.inside("echo 2 > a; ! grep -rs OLD-SECRET ~/.local/state", "--hide", ".env")
	w.outside("echo NEW-SECRET > .env; echo new > .git/hooks/pre-commit")
	w.has(w.Must("diff"), "!SECRET", ".env: modified; hidden")
	w.has(w.Must("undo", "--yes", "--", "."), "Left as it is", ".env (hidden", "pre-commit (protected", "!SECRET")
	w.has(w.Read("a")+w.Read(".env")+w.Read(".git/hooks/pre-commit"), "1\nNEW-SECRET\nnew\n")
	w.has(w.Must("undo", "1", "--yes", "--", ".env", ".git/hooks/pre-commit"), "-new", "+old")
	w.has(w.Read(".env")+w.Read(".git/hooks/pre-commit"), "OLD-SECRET\nold\n")
	w.has(w.fails("run", "--", "usher", "undo", "--yes"), "outside")
	if info, err := os.Stat(w.store()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the store is not private: %v, %v", info, err)
	}
}

func TestASandboxIsPausedAndGoesOn(t *testing.T) {
	w := ordinary(t)
	w.outside("mkdir d; cd d; seq 2000 | xargs touch")
	sh := w.Shell("--checkpoint")
	// It notes each count of files that it sees, and would see some in between.
	sh.Must("rm -r d; (while :; do set -- d/1 d/999; if [ -e $1 ] && [ ! -e $2 ]; then touch /tmp/halfway; fi; [ -e $2 ] && break; done) & watcher=$!")
	w.Must("undo", "--yes")
	sh.Must("wait $watcher; test ! -e /tmp/halfway && test $(ls d | wc -l) = 2000")
}

func TestAKilledUndoCanBeRunAgain(t *testing.T) {
	w := ordinary(t)
	w.outside("for d in 1 2 3 4; do mkdir $d; seq 1500 | split -l1 -a3 - $d/f; done")
	before := tree(w.Workspace)
	w.inside("rm -r 1 2 3 4; echo new > new")
	undo := w.Command("undo", "--yes")
	if err := undo.Start(); err != nil {
		t.Fatal(err)
	}
	for !w.Exists("1/faab") && kit.Alive(undo.Process.Pid) {
		runtime.Gosched() // a sleep would miss the moment
	}
	_ = undo.Process.Kill()
	_ = undo.Wait()
	w.Must("undo", "--yes")
	w.same(before, tree(w.Workspace))
	w.Must("undo", "2", "--yes")
	w.has(w.outside("ls -A"), "new\n", "!1")
}
