package git

import (
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
)

// furnished returns the settings that git reads from a newly furnished home.
func (m machine) furnished(req Request) string {
	m.Helper()
	home := m.TempDir()
	m.must(WriteConfig(req, home))
	return m.git(".", "config", "--list", "--file", home+"/.gitconfig")
}

func TestGlobalSettingsArriveWithoutCredentials(t *testing.T) {
	m := newMachine(t)
	m.repo("home/job/app")
	m.git("home/job/app", "remote", "add", "origin", "https://git.example/team/app")
	m.write("home/.config/git/config", "[init]\ndefaultBranch = trunk\n")
	m.write("home/.config/git/ignore", "*.swp\n")
	m.write("home/job.inc", "[user]\nemail = job@example.com\n")
	m.write("home/team.inc", "[pull]\nrebase\n")
	m.write("home/other.inc", "[user]\nemail = SECRET@example.com\n")
	m.write("home/.gitconfig", `[user]
	name = "The \"owner\" # 1"
	email = home@example.com
[includeIf "gitdir:~/job/"]
	path = job.inc
[includeIf "hasconfig:remote.*.url:https://git.example/team/**"]
	path = ~/team.inc
[includeIf "gitdir:other/"]
	path = other.inc
[url "https://SECRET@git.example/"]
	insteadOf = https://git.example/
[url "git@git.example:"]
	pushInsteadOf = https://git.example/
[http]
	extraHeader = Authorization: SECRET
[credential]
	helper = !echo password=SECRET
[forge]
	token = SECRET
[alias]
	st = status -s
	up = !curl -u SECRET
	in = -c http.extraHeader=SECRET fetch
[commit]
	gpgSign = true
`)
	req := m.request("home/job/app")
	want := `init.defaultbranch=trunk
user.name=The "owner" # 1
user.email=home@example.com
user.email=job@example.com
pull.rebase=true
url.git@git.example:.pushinsteadof=https://git.example/
alias.st=status -s
core.excludesfile=` + m.path("home/.config/git/ignore") + "\n"
	if got := m.furnished(req); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	m.survey(req).says("not signed").has(policy.Readable, "home/.config/git/ignore").
		has(policy.Absent, "home/.gitconfig", "home/.config/git/config", "home/job.inc")
}

func TestWritableGlobalConfigIsProtectedAndNamesNoFile(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[include]\npath = ../dotfiles/git\n")
	m.write("dotfiles/git", "[core]\nexcludesFile = ~/diary\n")
	m.survey(m.request("dotfiles")).has(policy.Readable, "dotfiles/git").has(policy.Absent, "home/diary")
	m.survey(m.request("app")).has(policy.Readable, "home/diary")
}

func TestAgentBringsKnownHostsAndSigning(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[gpg]\nformat = ssh\n[user]\nname = owner\nsigningKey = ~/.ssh/key\n[commit]\ngpgSign\n")
	m.write("home/.ssh/key.pub", "ssh-ed25519 AAAA\n")
	req := m.request("app")
	req.Connect = []string{"/usher", "__connect"}
	for _, req.SSHAgent = range []bool{false, true} {
		access, _ := m.survey(req).has(policy.Absent, "home/.ssh/key").Access(m.path("home/.ssh/known_hosts"))
		signs := strings.Contains(m.furnished(req), "user.signingkey=key::ssh-ed25519 AAAA\ncommit.gpgsign=true")
		if access.Real() != req.SSHAgent || signs != req.SSHAgent {
			t.Errorf("agent %v: known hosts %v, signing %v", req.SSHAgent, access.Real(), signs)
		}
	}
}

func TestBrokenGlobalConfigIsNamed(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[user]\nname = \"open\n")
	m.survey(m.request("app")).says(".gitconfig:2: a quote is not closed")
	m.write("home/.gitconfig", "[include]\npath = .gitconfig\npath = .gitconfig\n")
	m.survey(m.request("app")).says("limit")
	m.must(os.Truncate(m.path("home/.gitconfig"), 1<<30))
	m.survey(m.request("app")).says("1 MiB")
}

func TestAnIncludeForOtherRepositoriesIsProtectedAndNotShared(t *testing.T) {
	m := newMachine(t)
	m.write("home/.gitconfig", "[user]\nname = owner\n[includeIf \"gitdir:~/job/\"]\npath = ../dotfiles/job\n")
	m.write("dotfiles/job", "[user]\nname = employee\n[include]\npath = more\n")
	m.write("dotfiles/more", "[user]\nemail = employee@example.com\n")
	req := m.request("dotfiles")
	m.survey(req).has(policy.Readable, "dotfiles/job", "dotfiles/more").has(policy.Writable, "dotfiles/other")
	if shared := m.furnished(req); strings.Contains(shared, "employee") {
		t.Errorf("git inside has %s", shared)
	}
}
