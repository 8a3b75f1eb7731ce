//go:build linux

package e2e

import "testing"

func TestARepositoryMadeInsideShedsNoDenyOfTheOuterOne(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(newRepo)
		w.Write("service/.env", "secret")
		w.equal(w.inside("cat .env", "-C", "service"), "secret")
		w.Write(".usher/settings.json", `{"sandbox": {"filesystem": {"denyRead": ["**/.env"]}}}`)
		w.refused("cat .env", "-C", "service")
		w.inside("mkdir .git", "-C", "service")
		w.refused("cat .env", "-C", "service")
	})
}

func TestAFileNamedLikeAMisspeltDenyDoesNotDivertIt(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write("keys/live", "secret")
		w.equal(w.inside("cat keys/live"), "secret")
		w.Write(".claude/settings.json", `{"permissions": {"deny": ["Read(keys\\live)"]}}`)
		w.refused("cat keys/live")
		w.inside(`echo decoy >'keys\live'`)
		w.refused("cat keys/live")
		w.refused(`cat 'keys\live'`)
	})
}

func TestStartUpFilesAreProtectedInAHomeBehindALink(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(w.Home+"/.config/fish/config.fish", "")
		w.Vars = []string{"HOME=" + w.Symlink(w.Home, w.Outside+"/home")}
		w.inside("touch ~/.config/other", "--add-dir", "~/.config")
		w.refused("echo evil >>~/.config/fish/config.fish", "--add-dir", "~/.config")
	})
}

func TestPatternsHoldInAWorkspaceWithABackslashInItsName(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Workspace = w.Mkdir(w.Outside, `a\b\[c]`)
		w.Write("sub/.env", "secret")
		w.equal(w.inside("cat sub/.env"), "secret")
		w.refused("cat sub/.env", "--hide", "**/.env")
	})
}

func TestALinkLeftByAnotherSandboxReopensNoCredentialStore(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(w.Home+"/.ssh/key", "secret")
		w.Mkdir(w.Outside, "cache")
		w.settings(`"allowWrite": ["` + w.Outside + `/cache"]`)
		w.inside("cd ../outside; rmdir cache; ln -s ~/.ssh cache", "--add-dir", w.Outside)
		w.contains(w.refused("cat ~/.ssh/key"), "is not granted")
		w.equal(w.inside("cat ~/.ssh/key", "--allow-read", "~/.ssh"), "secret")
	})
}
