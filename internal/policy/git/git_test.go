package git

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
)

func TestCloneKeepsHooksAndConfigReadOnly(t *testing.T) {
	m := newMachine(t)
	m.repo("app")
	m.git("app", "config", "core.hooksPath", ".husky/_")
	m.git("app", "config", "include.path", "../team.gitconfig")
	m.git("app", "config", "includeIf.onbranch:later.path", "later.gitconfig")
	m.git("app", "config", "extensions.worktreeConfig", "true")
	m.write("app/team.gitconfig", "[include]\npath = nested.gitconfig\n")
	m.must(os.Symlink("../../check.sh", m.path("app/.git/hooks/pre-push")))
	o := m.survey(m.request("app")).
		has(policy.Writable, "app/main.go", "app/.git/index", "app/.git/objects", "app/.git/config.lock").
		has(policy.Readable, "app/.git/config", "app/.git/hooks/new", "app/.git/commondir", "app/.git/config.worktree",
			"app/.husky/pre-commit", "app/team.gitconfig", "app/nested.gitconfig", "app/.git/later.gitconfig")
	if !slices.ContainsFunc(o.Rules(policy.Protect), func(r policy.Rule) bool { return r.Target == m.path("app/.git/hooks/pre-push") }) {
		t.Error("a hook that is a link has no rule of its own, so its script would stay writable")
	}
	if hint := Hint(o.Policy, m.path("app/.git/config")); !strings.Contains(hint, "outside") {
		t.Errorf("hint for the config: %q", hint)
	}
	if hint := Hint(o.Policy, m.path("app/.git/index")); hint != "" {
		t.Errorf("hint for a writable file: %q", hint)
	}
}

func TestEmptyWorkspaceHasNothingToWatch(t *testing.T) {
	m := newMachine(t)
	if o := m.survey(m.request("app")); len(o.Rules(policy.Protect, policy.Read)) > 0 || len(o.Notes()) > 0 {
		t.Errorf("rules %v, notes %v", o.Rules(), o.Notes())
	}
}

func TestLinkedWorktreeGetsTheCommonDirectory(t *testing.T) {
	m := newMachine(t)
	m.repo("main")
	m.git("main", "worktree", "add", "../mine")
	m.git("main", "worktree", "add", "../other")
	m.survey(m.request("mine")).
		has(policy.Writable, "main/.git/packed-refs.lock", "main/.git/worktrees/mine/index", "main/.git/worktrees/new").
		has(policy.Readable, "mine/.git", "main/.git/config", "main/.git/hooks", "main/.git/worktrees/mine/commondir",
			"main/.git/worktrees/mine/gitdir", "main/.git/worktrees/other/HEAD").
		has(policy.Absent, "main/file", "other/file")
}

func TestSubmodulesAreGuardedFromEitherSide(t *testing.T) {
	m := newMachine(t)
	m.repo("inner")
	m.repo("lib")
	m.git("lib", "submodule", "add", "../inner", "inner")
	m.git("lib", "commit", "-m", "add")
	m.repo("app")
	m.git("app", "submodule", "add", "../lib", "vendor/lib")
	m.git("app", "submodule", "update", "--init", "--recursive")
	m.repo("app/inplace")
	m.git("app", "submodule", "add", "./inplace", "inplace")
	m.write("app/.git/modules/vendor/config", "[core]\nrepositoryformatversion = 0\n") // a decoy on the way
	const git = "app/.git/modules/vendor/lib"
	m.survey(m.request("app")).
		has(policy.Writable, git+"/index").
		has(policy.Readable, git+"/config", git+"/hooks", git+"/modules/inner/config", "app/vendor/lib/.git",
			"app/vendor/lib/inner/.git", "app/inplace/.git/config")
	m.survey(m.request("app/vendor/lib")).
		has(policy.Writable, git+"/index").
		has(policy.Readable, git+"/config", git+"/hooks").
		has(policy.Absent, "app/.git/config", "app/file")
}

func TestSubdirectorySeesTheRestOfItsWorkTree(t *testing.T) {
	m := newMachine(t)
	m.repo("app")
	m.survey(m.request("app/svc/api")).
		has(policy.Writable, "app/.git/index", "app/svc/api/file").
		has(policy.Readable, "app/README", "app/.git/config", "app/svc/api/.git")
}

func TestHomeIsNeverTheSurroundingWorkTree(t *testing.T) {
	for _, top := range []string{"home", ".", "home/.config"} {
		m := newMachine(t)
		m.repo(top)
		m.survey(m.request("home/.config/app")).has(policy.Absent, top+"/file", top+"/.git/index")
	}
}

func TestForgedPointersEarnNoGrant(t *testing.T) {
	for name, forge := range map[string]func(machine){
		"pointer to a main directory": func(m machine) { m.write("app/.git", "gitdir: ../private/.git\n") },
		"pointer to another worktree": func(m machine) { m.write("app/.git", "gitdir: ../private/.git/worktrees/tree\n") },
		"link":                        func(m machine) { m.must(os.Symlink("../private/.git", m.path("app/.git"))) },
		"link to a real pointer":      func(m machine) { m.must(os.Symlink("../tree/.git", m.path("app/.git"))) },
		"own worktree entry": func(m machine) {
			m.write("app/.git", "gitdir: worktrees/x\n")
			m.write("app/worktrees/x/gitdir", m.path("app/.git"))
			m.write("app/worktrees/x/commondir", m.path("private/.git"))
		},
		"commondir": func(m machine) { m.repo("app"); m.write("app/.git/commondir", m.path("private/.git")) },
		"alternates": func(m machine) {
			m.repo("app")
			m.write("app/.git/objects/info/alternates", m.path("private/.git/objects"))
		},
		"core.worktree and paths in the config": func(m machine) {
			m.repo("app")
			m.git("app", "config", "core.excludesFile", m.path("private/file"))
			m.git("app", "config", "core.hooksPath", m.path("private"))
			m.git("app", "config", "core.worktree", m.path("private"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.repo("private")
			m.git("private", "worktree", "add", "../tree")
			req := m.request("app")
			forge(m)
			for _, r := range Survey(req).Layer.Rules {
				if r.Kind.IsPath() && r.Kind.IsGrant() {
					t.Errorf("granted: %+v", r)
				}
			}
		})
	}
}

func TestSeparateGitDirectoryNeedsAGrantAndStaysGuarded(t *testing.T) {
	m := newMachine(t)
	m.git("app", "init", "--separate-git-dir", m.path("store"))
	m.survey(m.request("app")).has(policy.Absent, "store/index").says("--add-dir")
	m.must(os.RemoveAll(m.path("store/objects")))
	m.survey(m.request("app", "store")).has(policy.Writable, "store/index").has(policy.Readable, "store/config", "store/hooks")
	m.survey(m.request("elsewhere", "store")).has(policy.Readable, "store/config", "store/hooks")
}

func TestFloodedListsAreProtectedWhole(t *testing.T) {
	m := newMachine(t)
	m.repo("main")
	m.git("main", "worktree", "add", "../mine")
	for i := range maxEntries + 1 {
		m.must(os.MkdirAll(m.path(fmt.Sprint("main/.git/worktrees/", i)), 0o755))
		m.must(os.MkdirAll(m.path(fmt.Sprint("main/.git/modules/", i)), 0o755))
	}
	m.survey(m.request("mine")).says("limit").
		has(policy.Writable, "main/.git/worktrees/mine/index").
		has(policy.Readable, "main/.git/worktrees/any", "main/.git/modules/any", "main/.git/worktrees/mine/commondir")
}

func BenchmarkSurvey(b *testing.B) {
	m := newMachine(b)
	m.repo("app")
	roots := make([]string, 500)
	for i := range roots {
		roots[i] = fmt.Sprint("roots/", i)
	}
	for _, req := range []Request{m.request("app"), m.request("app", roots...)} {
		b.Run(fmt.Sprint("roots=", len(req.Roots)), func(b *testing.B) {
			for b.Loop() {
				Survey(req)
			}
		})
	}
}

func TestRewritingGitmodulesShedsNoProtection(t *testing.T) {
	m := newMachine(t)
	m.repo("app")
	m.repo("app/inplace")
	m.git("app", "submodule", "add", "./inplace", "inplace")
	m.write("app/.gitmodules", "")
	m.survey(m.request("app")).has(policy.Readable, "app/inplace/.git/config", "app/inplace/.git/hooks")
}

func TestAFloodOfSubmodulesIsNamed(t *testing.T) {
	m := newMachine(t)
	m.repo("app")
	m.write("app/.gitmodules", "[submodule \"x\"]\n"+strings.Repeat("path = x\n", maxVisits+1))
	m.survey(m.request("app")).says("may not be protected")
}
