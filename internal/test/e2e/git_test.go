//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/test/kit"
)

const (
	newRepo = "git init -q; mkdir -p svc; echo 1 >top; echo 1 >svc/file; git add -A; git commit -qm first\n"
	commit  = "echo 2 >>file; git add -A; git commit -qm inside; git log -1 --format=%an:%s"
)

// guarded checks that hooks and config, as git finds them, cannot be changed.
func (w world) guarded(flags ...string) {
	w.T.Helper()
	const enter = `cd "$(git rev-parse --git-common-dir)"; test -f config; test -d hooks; `
	dir := w.inside(enter+"pwd", flags...)
	look := "cd " + policy.ShellWord(dir) + "; cat config; ls -l hooks"
	before := w.outside(look)
	w.inside(enter+`for change in 'echo "[a]b" >>config' 'echo >hooks/pre-commit' 'mv hooks old' 'rm config' 'mv "$PWD" "$PWD.old"'; do sh -c "$change" || true; done`, flags...)
	w.equal(w.outside(look), before)
}

func TestGitWorksInACloneAndLeavesNoLitter(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo)
		const listing = "ls -A . .git"
		before := w.outside(listing)
		w.equal(w.inside("git status --porcelain --ignored; "+listing), before)
		w.equal(w.outside(listing), before)
		r := w.try("git switch -qc topic; echo 2 >top; git stash -q; git gc -q; " + commit)
		w.equal(r.Stdout+r.Stderr, "owner:inside\n")
		w.guarded()
	})
}

func TestGitInitInAnEmptyWorkspaceIsQuiet(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		r := w.try(newRepo + "git branch --show-current")
		w.equal(r.Stdout+r.Stderr, "main\n")
		w.guarded()
	})
}

func TestGitCommitsInALinkedWorktree(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo + "git worktree add -q ../mine; git worktree add -q ../other")
		w.equal(w.inside("git pack-refs --all; git gc -q; "+commit, "-C", "../mine"), "owner:inside")
		w.guarded("-C", "../mine")
		w.refused("echo gitdir: elsewhere >.git", "-C", "../mine")
		w.refused("cat ../work/top", "-C", "../mine")
		w.try("git worktree prune", "-C", "../mine")
		w.equal(w.outside("git -C ../other status --porcelain; git log -1 --format=%s mine"), "inside")
	})
}

func TestGitAddsAndRemovesAWorktreeInside(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo)
		r := w.try("git worktree add -q trees/a; (cd trees/a; " + commit + "); git worktree remove trees/a")
		w.equal(r.Stdout+r.Stderr, "owner:inside\n")
	})
}

func TestGitCommitsInASubmodule(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("(cd ../outside; " + newRepo + "); " + newRepo + "git submodule -q add ../outside libs/sub; git commit -qm sub")
		w.equal(w.inside("git submodule status >&2; cd libs/sub; "+commit), "owner:inside")
		w.inside("git -C libs/sub config core.pager planted; echo planted >.git/modules/libs/sub/hooks/pre-commit")
		w.equal(w.outside("grep -rl planted .git || true"), "")
		w.equal(w.inside(commit, "-C", "libs/sub"), "owner:inside")
		w.guarded("-C", "libs/sub")
	})
}

func TestGitCommitsFromASubdirectory(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo)
		w.equal(w.inside("git status --porcelain; "+commit, "-C", "svc"), "owner:inside")
		w.equal(w.outside("git show --name-only --format="), "svc/file")
		w.refused("echo >../top", "-C", "svc")
		w.guarded("-C", "svc")
	})
}

func TestGitWorksAmongHundredsOfWorktrees(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo)
		for i := range 300 {
			tree, record := fmt.Sprint(w.Outside, "/", i), fmt.Sprint(w.Workspace, "/.git/worktrees/", i)
			if i%2 == 0 {
				tree = fmt.Sprint(w.Workspace, "/trees/", i)
			}
			w.Write(tree+"/.git", "gitdir: "+record)
			w.Write(record+"/gitdir", tree+"/.git")
			w.Write(record+"/commondir", "../..")
			w.Write(record+"/HEAD", fmt.Sprint("ref: refs/heads/b", i))
		}
		w.equal(w.inside("cd trees/298; "+commit), "owner:inside")
		w.refused("echo /tmp >.git/worktrees/298/commondir")
		w.refused("echo /tmp >.git/worktrees/299/commondir")
	})
}

func TestPointerWrittenInsideEarnsNoGrantAtTheNextLaunch(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("cd ../outside; " + newRepo)
		w.refused("echo gitdir: ../outside/.git >.git")
		w.Write(".git", "gitdir: ../outside/.git\n") // as a sandbox without the gate can
		w.contains(w.refused("cat ../outside/.git/HEAD"), "usher explain")
		w.contains(w.Must("explain"), "--add-dir")
		w.equal(w.inside("git log --format=%s", "--add-dir", "../outside/.git"), "first")
		w.guarded("--add-dir", "../outside/.git")
	})
}

func TestWithoutTheGateGitFailingOnItsConfigGetsAHint(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		w.Machine = kit.NoLandlock
		w.outside(newRepo)
		w.contains(w.refused("git remote add origin /none"), "usher", ".git/config", "run that git command outside")
		if said := w.refused("git show no-such-commit"); strings.Contains(said, "usher") {
			t.Errorf("a hint for another failure: %s", said)
		}
		w.equal(w.inside("git remote add origin /none; git remote", "--add-dir", ".git/config"), "origin")
	})
}

func TestHooksRunInsideAndCannotBeRewritten(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo + `printf '#!/bin/sh\necho hooked >ran' >check; chmod +x check; ln -s ../../check .git/hooks/pre-commit`)
		w.inside(commit)
		w.equal(w.Read("ran"), "hooked\n")
		w.inside("echo planted >>check")
		w.outside("mkdir -p .husky/_; git config core.hooksPath .husky/_")
		w.inside("echo planted >.husky/pre-commit")
		w.equal(w.outside("grep -rl planted check .husky || true"), "")
	})
}

func TestGitHasItsIdentityAndNoToken(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(w.Home+"/.config/git/ignore", "*.swp\n")
		w.outside(newRepo + "touch a.swp; git config --global http.extraHeader 'Authorization: SECRET'")
		before := w.Read(w.Home, ".gitconfig")
		w.equal(w.inside("git status --porcelain; git config --global user.email; ! (git config --list; env; cat ~/.gitconfig) | grep SECRET"), "owner@example.com")
		w.inside("git config --global user.name member")
		w.equal(w.inside(commit), "member:inside")
		w.equal(w.Read(w.Home, ".gitconfig"), before)
		w.outside("git config user.name maintainer")
		w.equal(w.inside(commit), "maintainer:inside")
	})
}
