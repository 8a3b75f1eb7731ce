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
		w.refused("mkdir .git", "-C", "service")
		w.Mkdir("service/.git") // as a sandbox without the gate can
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

func TestALinkOfUnknownOriginReopensNoCredentialStore(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write(w.Home+"/.ssh/key", "secret")
		w.Mkdir(w.Outside, "cache")
		w.settings(`"allowWrite": ["` + w.Outside + `/cache"]`)
		w.outside("cd ../outside; rmdir cache; ln -s ~/.ssh cache")
		w.contains(w.refused("cat ~/.ssh/key"), "is not granted")
		w.equal(w.inside("cat ~/.ssh/key", "--allow-read", "~/.ssh"), "secret")
	})
}

func TestALinkLeftByAnEarlierSandboxMovesNoGrant(t *testing.T) {
	const plant = "ln -s ~/diary ../outside/cache"
	for name, earlier := range map[string]func(world){
		"in its workspace":      func(w world) { w.inside(plant, "-C", w.Outside) },
		"in an added directory": func(w world) { w.inside(plant, "--add-dir", w.Outside) },
		"in a live grant": func(w world) {
			sh := w.Shell()
			w.Must("add-dir", "--no-save", w.Outside)
			sh.Must(plant)
		},
	} {
		t.Run(name, func(t *testing.T) {
			forEachUser(t, func(_ *testing.T, w world) {
				w.Write(w.Home+"/diary/page", "secret")
				earlier(w)
				w.Run("clean", "--all")
				w.settings(`"allowWrite": ["` + w.Outside + `/cache"], "allowRead": ["` + w.Outside + `/c*"]`)
				w.contains(w.refused("cat ~/diary/page"), "could have written the link")

				// The user's own link, where no sandbox has been, is followed.
				w.settings(`"allowWrite": ["` + w.Symlink(w.Home+"/diary", w.Home+"/cache") + `"]`)
				w.equal(w.inside("cat ~/diary/page"), "secret")
			})
		})
	}
}

func TestAnAgentsSettingsAreProtectedWhereAVariableMovesThem(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.Write("config/config.toml", "")
		w.inside("echo >>config/config.toml")
		w.Vars = []string{"CODEX_HOME=" + w.Workspace + "/config", "CLAUDE_CONFIG_DIR=" + w.Workspace + "/config"}
		w.refused("echo >>config/config.toml")
		w.refused("echo {} >config/settings.json")
	})
}
