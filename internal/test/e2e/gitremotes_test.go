//go:build linux

package e2e

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/forge"
)

const (
	app   = "acme/app.git"
	vault = "acme/vault.git"
	// dump prints the variables, processes and files that a sandbox has.
	dump = `env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || :; grep -rsah '' ~ /tmp .git/config || :`
)

// withForge gives the world a repository and a private forge, whose URL it
// returns. The repository has no remote yet.
func withForge(t *testing.T, w world) (*forge.Forge, string) {
	f := forge.New(t)
	f.Create(app)
	f.Create(vault)
	address, certificate := forge.Serve(t, f)
	authority := w.Write(w.Home+"/company.pem", certificate)
	w.Vars = append(w.Vars, "GIT_CONFIG_NOSYSTEM=1", "GIT_SSL_CAINFO="+authority, "SSL_CERT_FILE="+authority)
	w.outside(newRepo)
	return f, "https://" + address
}

// storeLogin keeps the forge's login in git's own credential store.
func (w world) storeLogin(base string) {
	w.Write(w.Home+"/.git-credentials", strings.Replace(base, "://", "://"+forge.User+":"+forge.Token+"@", 1)+"\n")
	w.outside("git config --global credential.helper store")
}

func (w world) lacksToken(text string) {
	w.T.Helper()
	for _, form := range []string{forge.Token, base64.StdEncoding.EncodeToString([]byte(forge.User + ":" + forge.Token))} {
		if strings.Contains(text, form) {
			w.T.Errorf("the token is in:\n%s", text)
		}
	}
}

// notLaunched checks that usher refuses to start, and says why.
func (w world) notLaunched(flags []string, wants ...string) {
	w.T.Helper()
	r := w.try("true", flags...)
	if r.Code != 125 {
		w.T.Errorf("%q: exit %d", flags, r.Code)
	}
	w.contains(r.Stderr, wants...)
}

func TestARemoteIsReachedWithALoginThatStaysOutside(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		f, base := withForge(t, w)
		w.storeLogin(base)
		w.outside("git remote add origin " + base + "/" + app + "; git push -q origin main; git commit -q --allow-empty -m second")
		fetch, push := []string{"--allow-remote", "origin"}, []string{"--allow-push", "agent/*", "--allow-push", "m*"}

		w.contains(w.refused("git fetch"), "allow-host")
		w.contains(w.refused("git fetch </dev/null", "--allow-host", strings.TrimPrefix(base, "https://")), "Username")
		w.contains(w.refused("git fetch; git push origin HEAD:agent/x", fetch...), "[remote rejected]", "fetching only")
		w.lacksToken(w.inside("GIT_TRACE_CURL=1 GIT_TRACE_REDACT=0 git push origin HEAD:agent/x 2>&1; "+dump, push...))
		w.contains(w.refused("git push origin main", push...), "! [remote rejected] main -> main (usher: no pattern covers the default branch")
		w.equal(f.Git(app, "log", "--format=%s", "main"), "first")
		w.inside("git push origin main", "--allow-push", "main")
		w.equal(f.Git(app, "log", "-1", "--format=%s", "main"), "second")
		w.equal(f.Refs(app), "agent/x main")

		w.outside("git ls-remote " + base + "/" + vault)
		f.Requests()
		w.refused("git push "+base+"/"+vault+" HEAD:agent/x", push...)
		w.refused("git push "+base+"/"+vault+" HEAD:agent/x </dev/null", append(push, "--allow-host", strings.TrimPrefix(base, "https://"))...)
		w.equal(strings.Join(f.Requests(), "\n"), "")

		log, explained := w.Must("log"), w.Must(append([]string{"explain"}, push...)...)
		w.contains(log, "to refs/heads/agent/x on origin", "refused a push of refs/heads/main to origin")
		w.contains(explained, "fetch "+base+"/"+app, "push or overwrite agent/*, m*")
		w.lacksToken(log + explained)
	})
}

func TestARemotesURLNeedsTheUsersWordOnceASandboxCouldWriteIt(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		f, base := withForge(t, w)
		w.storeLogin(base)
		w.outside("git remote add origin " + base + "/" + app)
		flags := []string{"--allow-push", "agent/*"}

		w.inside("sed s/app.git/vault.git/ .git/config >/tmp/c; cat /tmp/c >.git/config", "--add-dir", ".git/config")
		w.notLaunched(flags, "has changed from "+base+"/"+app+" to "+base+"/"+vault, "usher trust --remote origin")
		w.contains(w.Run("trust", "--remote", "origin").Stderr, "nothing was trusted")
		w.try(kit.Binary(t) + " trust --remote origin --yes")
		w.notLaunched(flags, "has changed")
		w.equal(f.Refs(vault), "")
		w.contains(w.Must("trust", "--remote", "origin", "--yes"), base+"/"+vault)
		w.inside("git push origin HEAD:agent/x", flags...)
		w.equal(f.Refs(vault), "agent/x")

		w.outside("git worktree add -q " + w.Outside + "/linked")
		w.inside("git fetch", append(flags, "-C", w.Outside+"/linked")...)
		w.inside("git init -q made; git -C made remote add origin " + base + "/" + app)
		w.notLaunched(append(flags, "-C", "made"), "a sandbox could have written that", "usher trust --remote origin")

		w.Must("trust", "--remote", "origin", "--revoke")
		w.notLaunched(flags, "you withdrew")
	})
}

func TestOnlyTheUsersOwnCredentialHelperRuns(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		_, base := withForge(t, w)
		script := fmt.Sprintf("#!/bin/sh\npwd >%s/ran\necho username=%s; echo password=%s\n", w.Outside, forge.User, forge.Token)
		own, planted := w.Write(w.Home+"/helper", script), w.Write("bin/git-credential-planted", script)
		w.Vars = append(w.Vars, "GIT_ASKPASS="+own, "PATH="+w.Workspace+"/bin:"+w.Mkdir(w.Home, "bin")+":/usr/bin:/bin")
		w.Symlink(planted, w.Home+"/bin/git-credential-linked")
		w.outside("chmod +x bin/* ~/helper; git remote add origin " + base + "/" + app + "; git config credential.helper " + own)
		flags := []string{"--allow-remote", "origin"}

		w.contains(w.refused("git -c credential.helper= fetch", flags...), "your git credential helper has none", "run git fetch outside")
		for _, helper := range []string{planted, "planted", "linked", "!sh $HOME/../work/bin/git-credential-planted"} {
			w.outside("git config --global credential.helper '" + helper + "'")
			w.contains(w.refused("git fetch", flags...), "your git credential helper")
		}
		w.equal(w.Read(w.Outside, "ran"), "")

		w.Write(w.Home+"/work.gitconfig", "[credential]\nhelper = "+own+"\n")
		w.outside("git config --global --unset credential.helper; git config --global includeIf.gitdir:$PWD/.path ~/work.gitconfig")
		w.inside("git fetch", flags...)
		w.equal(w.Read(w.Outside, "ran"), "/\n")
	})
}

func TestARemoteThatCannotBeAllowedSaysWhy(t *testing.T) {
	t.Parallel()
	w := newWorld(t, kit.Ordinary())
	w.notLaunched([]string{"--allow-push", "x"}, "not in a git repository")
	w.outside(newRepo + `git remote add ssh git@git.example.com:app; git remote add token https://me:` + forge.Token + `@git.example.com/app
		git remote add split https://git.example.com/a; git remote set-url --push split https://git.example.com/b`)
	for flags, want := range map[string]string{
		"--allow-push x":                                   `no remote "origin"; name one of "ssh", "token", "split"`,
		"--allow-remote ssh":                               "git remote set-url ssh https://",
		"--allow-remote token":                             "keep that in a credential helper",
		"--allow-push split:x":                             "pushes to another URL",
		"--allow-push refs/tags/*":                         "only branches",
		"--allow-remote a --allow-remote b --allow-push x": "--allow-push a:x",
	} {
		r := w.Run(append([]string{"explain"}, strings.Fields(flags)...)...)
		w.contains(r.Stderr, want)
		w.lacksToken(r.Stderr)
	}
}

func TestGhOpensAndReadsPullRequestsAndNothingElse(t *testing.T) {
	t.Parallel()
	agents.Tool(t, "gh")
	if !agents.Isolate(t) {
		return
	}
	setUp := func(t *testing.T, user kit.User, url string) (world, *forge.Forge) {
		w := newWorld(t, user)
		f, base := withForge(t, w)
		w.outside("git remote add origin " + url + "; git push -q https://" + forge.User + ":" + forge.Token + "@" + base[len("https://"):] + "/" + app + " main")
		w.outside("git checkout -q -b agent/new")
		w.Vars = append(w.Vars, agents.Path(), "HTTPS_PROXY="+kit.Proxy(t, base[len("https://"):]))
		f.Requests()
		return w, f
	}
	const propose = "git push -q origin HEAD; gh pr create --title t --body b; "
	flags := []string{"--allow-push", "agent/*"}

	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w, f := setUp(t, user, "https://github.com/"+app)
		w.storeLogin("https://github.com")
		w.Vars = append(w.Vars, "GITHUB_TOKEN="+forge.Token)
		const read = `gh pr view 7; gh pr view 7 --json $(gh pr view --json 2>&1 | sed -n 's/^  //p' | paste -sd,); gh pr list --author @me
			gh pr status; gh pr checks 7; gh pr diff 7; gh run list; gh run view 5`
		w.equal(w.inside(read, "--allow-remote", "origin"), strings.TrimSpace(w.outside(read)))
		out := w.inside(propose+dump, append(flags, "--env", "GITHUB_TOKEN")...)
		w.contains(out, "https://github.com/acme/app/pull/7", "GH_TOKEN=")
		w.lacksToken(out + w.Must("log"))

		const merge, other = "gh pr merge 7 --merge", "gh pr view 7 -R acme/vault"
		w.contains(w.outside(merge+"; "+other), "Private plans")
		w.contains(strings.Join(f.Requests(), "\n"), "createPullRequest", "mergePullRequest")
		w.contains(w.refused(merge, flags...), "mergePullRequest is not allowed")
		w.contains(w.refused(other, flags...), "the token is for acme/app")
		w.contains(w.refused("gh api -X PATCH repos/acme/app -F private=false", flags...), "is not allowed")
		w.contains(w.refused("gh pr create --title t --body b", "--allow-remote", "origin"), "--allow-push")
		for _, request := range f.Requests() {
			if strings.Contains(request, "mutation") || strings.Contains(request, "vault") || strings.HasPrefix(request, "PATCH") {
				t.Errorf("GitHub got %s", request)
			}
		}
	})
	t.Run("an SSH remote and gh's own login", func(t *testing.T) {
		w, _ := setUp(t, kit.Ordinary(), "git@github.com:"+app)
		w.contains(w.refused("gh pr view 7", flags...), "run gh auth login outside")
		w.Write(w.Home+"/.config/gh/hosts.yml", "github.com:\n  user: octo\n  oauth_token: "+forge.Token+"\n")
		w.lacksToken(w.inside(propose+dump, flags...))
	})
	t.Run("an Enterprise Server and the credential helper", func(t *testing.T) {
		w, _ := setUp(t, kit.Ordinary(), "https://"+forge.Enterprise+"/"+app)
		w.storeLogin("https://" + forge.Enterprise)
		w.Vars = append(w.Vars, "GH_HOST="+forge.Enterprise)
		w.contains(w.inside(propose+"gh run view 5", flags...), "/pull/7", "build")
	})
}
