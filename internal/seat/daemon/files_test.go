package daemon_test

import (
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit/instance"
)

func TestTheStatusOfADeadDaemonShowsNoSeatRunning(t *testing.T) {
	m := newMachine(t, instance.New)
	fixture, err := os.ReadFile("testdata/state-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	m.Save("daemon/state.json", string(fixture))
	status, err := daemon.ReadStatus(m.Dirs)
	if s := find(status, "alpha"); err != nil || status.Running || s.Phase != commonly.PhaseStopped || s.Enforced != nil || len(s.Refusals) != 1 {
		t.Errorf("%+v, %v", status, err)
	}
	m.Save("daemon/state.json", strings.Replace(string(fixture), `"version": 1`, `"version": 2`, 1))
	_, err = daemon.ReadStatus(m.Dirs)
	wantText(t, fmt.Sprint(err), "upgrade usher")
}

func TestAMachineRecordThatOthersCanReadIsRefused(t *testing.T) {
	m := newMachine(t, instance.New)
	if err := os.Chmod(m.Path("daemon/machine.json"), 0o640); err != nil {
		t.Fatal(err)
	}
	_, err := daemon.LoadMachine(m.Dirs)
	wantText(t, fmt.Sprint(err), "chmod 600")
}

func TestRegisteringNeverReplacesARecord(t *testing.T) {
	m := newMachine(t, instance.New)
	user, err := commonly.New(m.Server.URL, instance.UserToken)
	if err != nil {
		t.Fatal(err)
	}
	_, err = daemon.Register(t.Context(), m.Dirs, user, "")
	wantText(t, fmt.Sprint(err), "already registered")
	m.Save("daemon/machine.json", "{torn")
	_, err = daemon.Register(t.Context(), m.Dirs, user, "")
	wantText(t, fmt.Sprint(err, m.Read(m.Path("daemon/machine.json"))), "corrupt", "{torn")
}

func TestServiceFilesCarryPathsExactlyAndNoSecret(t *testing.T) {
	d := dirs.Dirs{Home: "/home/user", Config: "/srv/100% <a>", State: "/srv/100% <a>"}
	env := dirs.Environ{`PATH=/bin:/a "b"`, "USHER_HOME=relative", "ANTHROPIC_API_KEY=secret"}
	unit, err := daemon.NewService("linux", "/opt/my tools/usher", d, env)
	wantText(t, fmt.Sprint(unit.Path, unit.Content, err), "/home/user/.config/systemd/user/usher.service",
		`ExecStart="/opt/my tools/usher" daemon run`, `Environment="PATH=/bin:/a \"b\""`, `Environment="USHER_HOME=/srv/100%% <a>"`)

	agent, err := daemon.NewService("darwin", "/opt/a&b/usher", d, env)
	var plist struct {
		Arguments []string `xml:"dict>array>string"`
		Values    []string `xml:"dict>dict>string"`
	}
	if err != nil || xml.Unmarshal([]byte(agent.Content), &plist) != nil ||
		!slices.Equal(plist.Arguments, []string{"/opt/a&b/usher", "daemon", "run"}) || !slices.Equal(plist.Values, []string{`/bin:/a "b"`, d.State}) {
		t.Errorf("%+v, %v", plist, err)
	}
	if _, err := daemon.NewService("linux", "/usher", d, dirs.Environ{"PATH=/a\nExecStartPre=/b"}); err == nil || strings.Contains(unit.Content+agent.Content, "secret") {
		t.Error("a line or a secret got into a service file")
	}
}
