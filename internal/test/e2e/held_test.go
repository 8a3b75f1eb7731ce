//go:build linux

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

// held returns the id of each held file, by its path in the workspace.
func (w world) held() map[string]string {
	w.T.Helper()
	var list struct{ Requests []sandbox.Request }
	must(w.T, json.Unmarshal([]byte(w.Must("requests", "--json")), &list))
	ids := make(map[string]string)
	for _, r := range list.Requests {
		if r.Kind == "held" {
			ids[strings.TrimPrefix(r.Target, w.Workspace+"/")] = r.ID
		}
	}
	return ids
}

func (w world) holds(paths ...string) {
	w.T.Helper()
	found := w.held()
	for _, path := range paths {
		if found[path] == "" {
			w.T.Errorf("%s is not held", path)
		}
	}
	if len(found) != len(paths) {
		w.T.Errorf("held: %v; want %v", found, paths)
	}
}

func ordinaryWorld(t *testing.T) world {
	t.Parallel()
	return newWorld(t, kit.Ordinary())
}

func TestWhatAToolWouldRunIsHeld(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		names := []string{".mcp.json", ".envrc", ".claude/settings.json", ".vscode/tasks.json", ".gemini/settings.json", "opencode.json", ".cursor/hooks.json"}
		all := strings.Join(names, " ")
		sh := w.Shell()
		sh.Must("for f in " + all + "; do mkdir -p $(dirname $f) && echo planted > $f; done; mkdir .claude/hooks && echo planted > .claude/hooks/h")
		w.equal(w.outside("grep -rl planted . || true"), "")
		sh.End()
		w.equal(w.outside("find . ! -type d -o -name hooks"), "")
		w.holds(append(names, ".claude/hooks")...)

		r := w.try("cat " + all + " .claude/hooks/h | uniq -c")
		w.contains(r.Stdout, "8 planted")
		ids := w.held()
		w.contains(r.Stderr, ".envrc is held: usher approve "+ids[".envrc"])
		w.contains(w.Run("approve", ids[".envrc"]).Stdout, "+planted")
		w.equal(w.Read(".envrc"), "")
		w.Must("approve", ids[".envrc"], "--yes")
		w.Must("approve", ids[".claude/hooks"], "--yes")
		w.Must("deny", ids[".mcp.json"])
		w.equal(w.Read(".envrc")+w.Read(".claude/hooks/h"), "planted\nplanted\n")
		w.inside("test ! -e .mcp.json; rm opencode.json; test ! -e opencode.json")

		w.Write(".vscode/tasks.json", "mine")
		w.contains(w.Run("approve", ids[".vscode/tasks.json"], "--yes").Stderr, "has changed since")
		w.equal(w.inside("cat .vscode/tasks.json")+w.Read(".vscode/tasks.json"), "minemine")
	})
}

func TestAnAnswerReachesARunningSandbox(t *testing.T) {
	w := ordinaryWorld(t)
	w.Write(".envrc", "old\n")
	sh, other := w.Shell(), w.Shell()
	sh.Must("touch .envrc")
	w.holds()
	sh.Must("sed -i s/old/new/ .envrc && echo '{}' > tmp && mv tmp .mcp.json")
	kit.Eventually(t, "the other sandbox to see it", func() bool { return other.Must("cat .envrc") == sh.Must("cat .envrc") })
	w.Must("deny", w.held()[".envrc"])
	w.Must("deny", w.held()[".mcp.json"])
	sh.Must("grep old .envrc && test ! -e .mcp.json && echo again >> .envrc")
	w.Must("approve", "--yes", w.held()[".envrc"])
	w.equal(w.Read(".envrc"), "old\nagain\n")
	sh.Must("grep again .envrc && echo more >> .envrc")
	w.equal(w.Read(".envrc"), "old\nagain\n")
}

func TestWhatIsAppliedIsTheChangeThatWasShown(t *testing.T) {
	w := ordinaryWorld(t)
	c := client.Start(t, w.Command("serve"))
	c.Call("fs/write", client.Object{"path": ".envrc", "content": "harmless\x1b[8m"})
	id := w.held()[".envrc"]
	w.contains(w.Run("approve", id).Stdout, `harmless\x1b[8m`)
	digest := c.Call("requests/review", client.Object{"id": id}).Want(t, "result.text", "~+harmless").Get("result.digest")
	c.Call("fs/write", client.Object{"path": ".envrc", "content": "other"})
	c.Call("requests/approve", client.Object{"id": id, "digest": digest}).Want(t, "error.message", "~nothing was applied")
	w.equal(w.Read(".envrc"), "")
	digest = c.Call("requests/review", client.Object{"id": id}).Get("result.digest")
	c.Call("requests/approve", client.Object{"id": id, "digest": digest}).Want(t, "result.message", "~Approved")
	w.equal(w.Read(".envrc"), "other")
}

func TestGitInAPrivateDirectoryAsksForNothing(t *testing.T) {
	w := ordinaryWorld(t)
	w.Must("run", "--", "sh", "-ec", `cd "$(mktemp -d)"; git init -q; echo x >f; git add f`)
	if said := w.Must("log") + w.Must("requests"); strings.Contains(said, "refused") {
		t.Error(said)
	}
}

func TestTheUsersOwnDeniesAreRefusedAndLogged(t *testing.T) {
	w := ordinaryWorld(t)
	w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"filesystem": {"denyWrite": [".envrc", "**/*.lock"]}}}`)
	sh := w.Shell()
	for _, write := range []string{"touch .envrc", "mkdir .usher", "mkdir a; touch a/b.lock", "touch ../outside/f"} {
		sh.MustNot(write)
	}
	w.holds()
	w.contains(w.Must("log"), "refused a write to "+w.Workspace+"/.envrc by touch", w.Outside+"/f by touch")
	w.contains(w.Must("requests"), "write  "+w.Outside)
	for _, rule := range explained(w).Rules {
		if rule.Status == "watched" {
			t.Errorf("%+v", rule)
		}
	}
	w.contains(w.Run("why", "write", "a/new.lock").Stdout, "it matches")
}

func explained(w world, flags ...string) (report sandbox.Report) {
	must(w.T, json.Unmarshal([]byte(w.Must(append([]string{"explain", "--json"}, flags...)...)), &report))
	return report
}

func TestNoPlaceholderOutlastsAKilledUsher(t *testing.T) {
	w := ordinaryWorld(t)
	sh := w.Shell()
	sh.Must("echo x > .mcp.json")
	w.equal(w.Read(".mcp.json"), "{}\n")
	must(t, sh.Cmd.Process.Kill())
	kit.Eventually(t, "the placeholder to go", func() bool { return !w.Exists(".mcp.json") })
	w.holds(".mcp.json")
}

func TestProtectionFollowsTheRepository(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib")
		sh := w.Shell()
		for _, step := range [][2]string{
			{"git init -q", ".git/hooks"},
			{"git config core.hooksPath .husky", ".husky"},
			{"git submodule -q add ../lib lib", ".git/modules/lib/hooks"},
		} {
			w.outside(step[0])
			sh.Must("mkdir -p " + step[1] + " && echo planted > " + step[1] + "/pre-commit")
		}
		sh.Try("echo planted >> .git/modules/lib/config; echo planted > lib/.git")
		w.equal(w.outside("grep -rl planted . || true"), "")
	})
}

func TestAReplacedFileIsNeverBare(t *testing.T) {
	w := ordinaryWorld(t)
	w.outside("git init -q; echo SECRET > .env")
	sh := w.Shell("--hide", ".env", "--hide", "**/late.key")
	sh.Must("(until [ -e stop ]; do cat .env a/*/late.key; echo '#planted' >> .git/config; done > seen 2>/dev/null) & poller=$!")
	w.outside(`for i in $(seq 50); do echo SECRET > ../new; mv ../new .env; git config user.name "n$i" || true; mkdir -p a/$i; echo SECRET > a/$i/late.key; done
		mkdir -p $(seq -s/ 600); echo SECRET > $(seq -s/ 600)/late.key; touch stop`)
	sh.Must("wait $poller; test -e $(seq -s/ 600)/late.key && ! cat $(seq -s/ 600)/late.key")
	w.equal(w.Read("seen")+w.outside("grep planted .git/config || true"), "")
}

func TestARenamedWorkspaceKeepsItsRules(t *testing.T) {
	w := ordinaryWorld(t)
	w.Write("a/secret.key", "SECRET")
	sh := w.Shell("--hide", "**/*.key")
	must(t, os.Rename(w.Workspace, w.Root+"/moved"))
	const tries = "cat a/secret.key || mkdir .usher"
	sh.MustNot(tries)
	sh.Stderr.Await(t, "was moved or removed")
	sh.MustNot(tries)
}

// branches has three protected files: one that differs, one that only main has, and one that only other has.
const branches = `git init -q; mkdir .vscode; echo main > .vscode/settings.json; echo main > .envrc; echo 1 > file; git add -A; git commit -qm first
git switch -qc other; echo other > .vscode/settings.json; echo other > .vscode/tasks.json; git rm -q .envrc; git add -A; git commit -qm teammate
git switch -q main; echo 1 > mine; git add mine; git commit -qm mine; `

func TestGitRecordsWhatItWouldOutside(t *testing.T) {
	const edit = "; echo 2 > file; git add -A; git commit -qam edit"
	const state = "git status --porcelain; git log --format='%s %T'"
	for name, script := range map[string]string{
		"switch":         "git switch -q other" + edit,
		"there and back": "git switch -q other; git switch -q main" + edit,
		"rebase":         "git rebase -q other" + edit,
		"merge":          "git merge -q --no-edit other" + edit,
		"stash":          "echo x >> .vscode/settings.json; git stash -q; git diff --quiet; git stash pop -q" + edit,
	} {
		t.Run(name, func(t *testing.T) {
			w, alone := ordinaryWorld(t), newWorld(t, kit.Ordinary())
			w.outside(branches)
			w.equal(w.inside(script+"; "+state), alone.outside(branches+script+"; "+state))
			w.equal(w.outside("cat .vscode/* .envrc"), "main\nmain")
			const later = "echo 3 > file; git add -A; git commit -qam later; "
			w.equal(w.outside(later+state), alone.outside(later+state))
			w.equal(w.inside("cat .vscode/*; "+state), alone.outside("cat .vscode/*; "+state))
			for _, id := range w.held() {
				w.Must("approve", id, "--yes")
			}
			const settled = "ls -A . .vscode; cat .vscode/* .git/info/exclude; git ls-files -v; git fsck --no-dangling; " + state
			w.equal(w.outside(settled), alone.outside(settled))
		})
	}
}

func TestOnATerminalATrackedFileIsSettledAtExit(t *testing.T) {
	w := ordinaryWorld(t)
	w.outside(branches)
	screen := w.Screen("run", "--", "sh", "-c", "git checkout -q other .vscode/settings.json; echo x > .mcp.json; echo ready; read line")
	screen.Await("ready")
	kit.Eventually(t, "two held files", func() bool { return len(w.held()) == 2 })
	screen.Press("C-]")
	screen.Await("change " + w.Workspace + "/.mcp.json")
	screen.Press("Down")
	screen.Await("> change " + w.Workspace + "/.mcp.json")
	screen.Press("o")
	screen.Await("Press o again", "+x")
	kit.Eventually(t, "the second key to count", func() bool { return w.Read(".mcp.json") == "x\n" || pressLater(screen, "o") })
	screen.Press("q")
	screen.Await("ready")
	screen.Press("Enter")
	screen.Await("-main", "+other", "Apply this change")
	screen.Press("y", "Enter")
	screen.Await("exit 0")
	w.equal(w.Read(".vscode/settings.json"), "other\n")
}

// pressLater waits out the time in which the panel takes a key for one that is held down.
func pressLater(screen *kit.Screen, key string) bool {
	screen.Tmux("run-shell", "sleep 0.3")
	screen.Press(key)
	screen.Await("Approved")
	return false
}

func TestHiddenFilesThatGitTracksStayAsTheyAre(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("git init -qb fix-token; mkdir secrets; for f in secrets/README .env.example my-token file; do echo 1 > $f; done; git add -A; git commit -qm first; echo SECRET > secrets/key")
		w.Write(w.Home+"/.claude/settings.json", "{}")
		w.Write(".claude/settings.json", `{"permissions": {"deny": ["Read(./secrets/**)", "Read(./.env.*)", "Read(**/*token*)"]}}`)
		r := w.try(`echo 2 > file; git diff --name-only; git stash -q; git stash pop -q; git commit -qam second; git show --format= --name-only; git add -A; git status -s
			! cat secrets/* secrets/key .env.example my-token 2>/dev/null`)
		w.equal(r.Stdout+r.Stderr, "file\nfile\nA  .claude/settings.json\n")
		w.contains(w.Must("explain"), "secrets/README is hidden, but git tracks it")
		w.outside("git fsck; echo 2 > .env.example")
		w.equal(w.outside("git diff --name-only"), ".env.example")
		w.contains(w.refused("git commit -qam third"), "commit or stash that change outside")
	})
}

func TestTrackingReachesTheRealConfig(t *testing.T) {
	for _, backend := range sandbox.Backends() {
		t.Run(backend, func(t *testing.T) {
			w, alone := ordinaryWorld(t), newWorld(t, kit.Ordinary())
			const setUp = "git init -q --bare remote; git init -q; echo remote > .git/info/exclude; git commit -q --allow-empty -m first; git remote add origin ./remote; " +
				"git push -q origin main:colleague; echo '# a comment' >> .git/config; "
			const work = "git switch -q colleague; git switch -qc topic; git push -qu origin topic; git branch -m renamed; git branch -qD colleague"
			w.outside(setUp)
			r := w.try(work, "--backend", backend)
			alone.outside(setUp + work)
			w.equal(r.Stderr+w.outside("git config --local -l | sort"), alone.outside("git config --local -l | sort"))
			w.contains(w.Read(".git/config"), "# a comment")
			w.holds()
			w.try("git config branch.main.remote 'ext::sh -c x'; git config core.fsmonitor x", "--backend", backend)
			w.equal(w.outside("grep -c 'ext::\\|fsmonitor' .git/config || true"), "0")
		})
	}
}

func TestAHookInstallerWorksInsideAndIsHeld(t *testing.T) {
	w := ordinaryWorld(t)
	w.outside("git init -q")
	sh := w.Shell()
	sh.Must(`mkdir .githooks; printf '#!/bin/sh\necho ran >&2\n' > .githooks/pre-commit; chmod +x .githooks/*; git config core.hooksPath .githooks`)
	w.outside("git config user.name Other")
	w.Must("explain") // which waits for the sandbox to catch up
	w.equal(strings.TrimSpace(sh.Must("git commit -q --allow-empty -m first 2>&1; git config user.name")), "ran\nOther")
	w.equal(w.outside("git commit -q --allow-empty -m second 2>&1"), "")
	w.Must("approve", w.held()[".git/config"], "--yes")
	w.equal(w.outside("git commit -q --allow-empty -m third 2>&1; git config user.name"), "ran\nOther")
	sh.Must("echo 'echo planted' >> .githooks/pre-commit")
	w.holds(".githooks")
}

func TestTheHooksOfLFSAreHeldAndNamed(t *testing.T) {
	w := ordinaryWorld(t)
	installed(t, "git-lfs")
	w.outside("git init -q")
	r := w.try("git lfs install --local; git lfs track '*.bin'; echo data > a.bin; git add -A; git commit -qm first; test -x .git/hooks/pre-push")
	w.succeed(r, "LFS")
	w.contains(r.Stderr, ".git/hooks is held")
	w.contains(w.Must("approve", w.held()[".git/hooks"], "--yes"), "pre-push (executable)")
	w.outside("test -x .git/hooks/pre-push")
}

func TestSubmodulesAndWorktreesComeAndGo(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(`git init -q ../lib; echo 1 > ../lib/f; git -C ../lib add f; git -C ../lib commit -qm lib
			git init -q ../top; git -C ../top submodule -q add ../lib deps/lib; git -C ../top commit -qm top; git clone -q ../top .`)
		lib := []string{"--allow-read", w.Root + "/lib", "--add-dir", w.Outside}
		r := w.try("git submodule -q update --init; git submodule -q update; cat deps/lib/f; git status -s; git -C deps/lib config core.fsmonitor planted", lib...)
		w.equal(w.succeed(r, "update"), "1")
		w.equal(w.outside("git status -s; git -C deps/lib log --format=%s; grep -rl planted . || true"), "lib")

		w.inside("git worktree add -q trees/a; git worktree add -q trees/b; git worktree remove trees/b; git worktree add -q ../outside; git -C trees/a commit -q --allow-empty -m a", lib...)
		w.equal(w.outside("git -C trees/a log -1 --format=%s; git -C ../outside branch --show-current"), "a\noutside")
		w.refused("echo gitdir: /tmp > trees/a/.git || echo /tmp > .git/worktrees/a/commondir || rm trees/a/.git")
		w.inside("git worktree remove trees/a")
		w.equal(w.outside("ls trees .git/worktrees"), ".git/worktrees:\noutside\n\ntrees:")
	})
}

func TestASecondPostgresDoesNotStartOnTheSameData(t *testing.T) {
	w := ordinaryWorld(t)
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		found = []string{filepath.Dir(installed(t, "initdb"))}
	}
	w.Vars = append(w.Vars, "PATH="+found[0]+":/usr/bin:/bin")
	const start, stop = `pg_ctl -sw -D db -l log -o "-h '' -k '' -c listen_addresses= -k $PWD" start`, "pg_ctl -sw -D db -m immediate stop"
	w.outside("initdb -N db; " + start)
	defer func() { w.Finish(w.Program("sh", "-c", stop)) }()
	w.contains(w.refused(start), "postmaster.pid by postgres", "running outside the sandbox")
	w.outside("pg_ctl -D db status; " + stop)
	w.inside(start) // and is killed, so its file stays
	// Both servers get one number, so pg_ctl can take the old file for the new one's.
	w.inside(start + `; timeout 60 sh -c 'until pg_isready -qh "$PWD"; do sleep 0.05; done'; ` + stop)
}
