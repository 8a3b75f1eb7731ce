package doctor_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/cli/doctor"
	"github.com/usher/usher/internal/test/kit"
)

type examined struct {
	doctor.Report
	t testing.TB
}

func read(w *kit.World, result kit.Result, code int) examined {
	w.T.Helper()
	e := examined{t: w.T}
	if err := json.Unmarshal([]byte(result.Stdout), &e.Report); err != nil || result.Code != code || e.OK != (code == 0) {
		w.T.Fatalf("want exit %d, got %+v (%v)", code, result, err)
	}
	return e
}

func examine(w *kit.World, code int) examined {
	w.T.Helper()
	return read(w, w.Run("doctor", "--json"), code)
}

// want returns the finding that has a name, a status, and some words.
func (e examined) want(name string, status doctor.Status, words string) doctor.Finding {
	e.t.Helper()
	for _, f := range e.Findings {
		if f.Name == name && f.Status == status && strings.Contains(f.Detail+"; "+f.Fix, words) {
			return f
		}
	}
	e.t.Fatalf("no finding %s is %s with %q in %+v", name, status, words, e.Findings)
	return doctor.Finding{}
}

func TestAHealthyMachinePasses(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		w.Vars = []string{"PATH=/usr/bin"}
		e := examine(w, 0)
		if gaps := e.want("bwrap", doctor.OK, "bubblewrap 0.").Gaps; len(gaps) == 0 || e.Backend != "native" {
			t.Errorf("the backend is %q, and bwrap declares %v", e.Backend, gaps)
		}
		w.Workspace, w.Vars = w.Home, []string{"PATH=" + w.Outside}
		if text := w.Must("doctor"); !strings.Contains(text, "fix: install bubblewrap") || !strings.Contains(text, "with the native backend") {
			t.Errorf("from the home directory, with no bubblewrap:\n%s", text)
		}
	})
}

func TestWhatStopsConfinementFails(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	w.Vars = []string{"PATH=/usr/bin"}
	read(w, w.Run("run", "--", "/dev/.usher/usher", "doctor", "--json"), 1).want("namespaces", doctor.Failed, "inside a sandbox")
	forbidden := w.Program("unshare", "-Ur", "sh", "-c", `echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor --json`, kit.Binary(t))
	read(w, w.Finish(forbidden), 0).want("namespaces", doctor.Warning, "sudo sysctl user.max_user_namespaces=")

	settings := w.Home + "/.config/usher/settings.json"
	w.Write(settings, `{"sandbox": {"enabled": false}}`)
	examine(w, 1).want("confinement", doctor.Failed, settings)
	w.Write(settings, `{"sandbocks": {}}`)
	examine(w, 1).want("files", doctor.Failed, settings)
	w.Write(settings, `{"backend": "bwrap"}`)
	w.Vars = []string{"PATH=" + w.Outside}
	examine(w, 1).want("policy", doctor.Failed, "install bubblewrap")
	w.Vars = []string{"PATH=/usr/bin", "USHER_HOME=/usr/no-such-directory"}
	examine(w, 1).want("permissions", doctor.Failed, "set USHER_HOME")
}

func TestTheFixForLoosePermissionsWorks(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	w.Vars = []string{"PATH=/usr/bin", "USHER_HOME=" + w.Home + "/it's here"}
	token := w.Write(w.Home+"/it's here/tokens/seat.json", "{}")
	e := examine(w, 0)
	for _, words := range []string{"read " + token, "read " + w.Home + "/it's here;"} {
		w.Finish(w.Program("sh", "-c", strings.TrimPrefix(e.want("permissions", doctor.Warning, words).Fix, "run: ")))
	}
	examine(w, 0).want("permissions", doctor.OK, "")
}

func TestAgentsAreAskedForTheirVersionsConfined(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	codex, _ := agent.Lookup("codex")
	for name, version := range map[string]string{"claude": "0.0.1", "codex": codex.Tested} {
		program := w.Write(w.Home+"/bin/"+name, "#!/bin/sh\ntouch "+w.Outside+"/unconfined\necho "+name+" "+version+"\n")
		if err := os.Chmod(program, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	w.Vars = []string{"PATH=" + w.Home + "/bin:/usr/bin"}
	e := examine(w, 0)
	e.want("claude", doctor.Warning, "0.0.1 is older")
	e.want("codex", doctor.OK, "the tested version")
	e.want("pi", doctor.Info, "npm install")
	if w.Exists(w.Outside, "unconfined") {
		t.Error("an agent ran unconfined")
	}
}

func TestTheAppArmorProfileNamesThisProgram(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	if profile := w.Must("doctor", "--apparmor-profile"); !strings.Contains(profile, `profile usher "`+kit.Binary(t)+`"`) {
		t.Error(profile)
	}
}
