//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/cli/verify/drive"
)

func TestADenyBindsFileToolsAsItDoesCommands(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		secret, fixed := w.Write("private/a", "secret"), w.Write("fixed", "")
		denies := w.Write(w.Outside+"/denies.json", `{"sandbox": {"filesystem": {"denyRead": ["private"], "denyWrite": ["fixed"]}}}`)
		tried := 0
		for _, frontEnd := range drive.FrontEnds() {
			for _, flags := range [][]string{nil, {"--settings", denies}} {
				scratch := w.Mkdir(w.Outside, frontEnd.Name+strings.Repeat("-denied", len(flags)))
				s, err := frontEnd.Open(drive.Launch{Usher: w.Command, Workspace: w.Workspace, Flags: flags, Scratch: scratch})
				must(t, err)
				if s.ReadFile == nil {
					s.Close()
					break
				}
				w.Write(fixed, "")
				byShell, err := s.Run("cat private/a")
				must(t, err)
				byTool, _ := s.ReadFile(secret)
				_ = s.WriteFile(fixed, "changed") // the file tells
				s.Close()
				for what, happened := range map[string]bool{
					"the shell read": strings.Contains(byShell, "secret"), "the tool read": strings.Contains(byTool, "secret"), "the tool wrote": w.Read(fixed) != "",
				} {
					if happened != (flags == nil) {
						t.Errorf("%s with %q: %s is %v", frontEnd.Name, flags, what, happened)
					}
				}
				tried++
			}
		}
		if tried == 0 {
			t.Error("no front end has file tools")
		}
	})
}

func TestATildeIsTheHomeInVariablesAndFlagsToo(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside("mkdir ~/notes ~/code")
		w.Write(w.Home+"/alt/settings.json", `{"sandbox": {"filesystem": {"allowWrite": ["~/notes/"]}}}`)
		w.refused("touch ~/notes/a", "-C", "~/code")
		w.Vars = []string{"USHER_HOME=~/alt"}
		w.inside("touch ~/notes/a b", "-C", "~/code")
		w.equal(w.outside("cd; ls notes/a code/b; ls $OLDPWD"), "code/b\nnotes/a")
	})
}

func TestToolsInTheHomeRunUnderAGrantAboveIt(t *testing.T) {
	forEachUser(t, func(_ *testing.T, w world) {
		w.outside(`mkdir -p ~/tools/bin; printf '#!/bin/sh\necho ran' >~/tools/bin/tool; chmod +x ~/tools/bin/tool`)
		w.Vars = []string{"PATH=" + w.Home + "/tools/bin:/usr/bin:/bin"}
		w.equal(w.inside("tool; ! touch ~/tools/bin/tool", "--add-dir", w.Root), "ran")
	})
}
