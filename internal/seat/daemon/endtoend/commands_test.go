package endtoend

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/seats"
)

// fresh returns a machine on which usher has never run.
func fresh(t *testing.T, user kit.User, era instance.Era) *seats.Machine {
	t.Parallel()
	m := seats.New(t, user, era)
	kit.RemoveAll(m.Dirs.State)
	return m
}

func fails(t *testing.T, result kit.Result, phrases ...string) {
	t.Helper()
	if wantText(t, result.Stdout+result.Stderr, phrases...); result.Code != 1 {
		t.Errorf("exit %d, want 1", result.Code)
	}
}

func TestASeatByHandOnAnOldInstance(t *testing.T) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		m := fresh(t, user, instance.Old)
		attach := []string{"agent", "attach", "claude", "--pod", "Demo", "--name", "alpha"}
		fails(t, m.Run(attach...), "usher login")
		login := func(password string) kit.Result {
			cmd := m.Command("login", "--instance", m.Server.URL)
			cmd.Stdin = strings.NewReader(instance.Email + "\r\n" + password)
			return m.Finish(cmd)
		}
		fails(t, login("wrong"), "Invalid credentials")
		wantText(t, login(instance.Password).Stdout, "as owner")
		fails(t, m.Run("daemon", "register"), "too old")
		wantText(t, m.Must(attach...), "usher agent run alpha")

		runner := start(m, "agent", "run", "alpha", "--interval", "20ms")
		write := "run: touch " + m.Outside + "/file 2>/dev/null; echo status $?"
		if got := m.Ask("alpha", write); !strings.HasPrefix(got, "status 1\nThe seat needs write "+m.Outside) {
			t.Errorf("before the grant: %q", got)
		}
		m.Must("add-dir", "--seat", "alpha", m.Outside)
		if got := m.Ask("alpha", write); got != "status 0" || !m.Exists(m.Outside, "file") {
			t.Errorf("after the grant: %q", got)
		}
		wantText(t, m.Must("explain", "--seat", "alpha"), m.Outside, "commonly", "built")
		wantText(t, m.Must("agent", "list"), "alpha", "running", "workspace")
		fails(t, m.Run("agent", "run", "alpha"), "another process")
		if code := runner.end(syscall.SIGINT); code != 0 {
			t.Errorf("a clean stop gave status %d", code)
		}
		m.Must("agent", "detach", "alpha")
		wantText(t, m.Must("agent", "list", "--json"), "[]")
	})
}

func TestASeatFromATokenAlone(t *testing.T) {
	m := fresh(t, kit.Self(), instance.New)
	fails(t, m.Run("agent", "run", "alpha"), "no such seat")
	m.Vars = append(m.Vars, "COMMONLY_API_URL="+m.Server.URL, "COMMONLY_AGENT_TOKEN="+m.Server.Install(m.Server.Pod, "alpha"))
	start(m, "agent", "run", "alpha")
	if got := m.Ask("alpha", "run: env | grep -c cm_agent; touch "+m.Outside+"/file; echo status $?"); !strings.HasPrefix(got, "0\nstatus 1\n") {
		t.Errorf("got %q", got)
	}
}

func TestTheDaemonFromLoginToApproval(t *testing.T) {
	m := fresh(t, kit.Ordinary(), instance.New)
	fails(t, m.Run("daemon", "run"), "usher daemon register")
	wantText(t, m.Run("login", "--instance", m.Server.URL).Stderr, "ABCD-EFGH")
	m.Must("daemon", "register", "--name", "builder")
	wantText(t, m.Must("daemon", "install"), "systemctl --user enable")
	wantText(t, m.Read(m.Home, ".config/systemd/user/usher.service"), "daemon run", m.Bin)

	m.Server.Assign("alpha", fmt.Sprintf(`{"environment":{"sandbox":{"mode":"workspace","filesystem":{"write-outside":[%q]}}}}`, m.Outside))
	m.Server.Assign("beta", stubRow)
	fails(t, m.Run("daemon", "run", "--once"), "1 of 2", "outside daemon.allow")
	wantText(t, m.Must("daemon", "status"), "not running", "alpha: refused", "usher daemon approve alpha")
	shown := m.Run("daemon", "approve", "alpha")
	fails(t, shown, "+ sandbox:", m.Outside, "--yes")
	fails(t, m.Run("daemon", "approve", "alpha", "--digest", "sha256:other"), "has changed")
	_, digest, _ := strings.Cut(shown.Stderr, "--digest ")
	m.Must("daemon", "approve", "alpha", "--digest", digest[:len("sha256:")+64])
	m.Must("daemon", "run", "--once")

	running := startDaemon(m)
	m.Reports("alpha", commonly.PhaseIdle)
	fails(t, m.Run("daemon", "run"), "already running")
	kit.Eventually(t, "status shows the policy", func() bool { return strings.Count(m.Must("daemon", "status"), m.Outside) == 2 })
	var status daemon.Status
	if err := json.Unmarshal([]byte(m.Must("daemon", "status", "--json")), &status); err != nil || !status.Running {
		t.Fatalf("%+v, %v", status, err)
	}
	wantText(t, m.Must("explain", "--seat", "alpha", "--json"), status.Seats[0].Digest)
	if code := running.end(syscall.SIGTERM); code != 0 || m.Server.State("alpha").State != commonly.StateStopped {
		t.Errorf("a clean stop gave status %d and %+v", code, m.Server.State("alpha"))
	}
	for _, name := range []string{"config.json", "daemon/machine.json", "tokens/alpha.json"} {
		if info, err := os.Stat(m.Path(name)); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v", name, info, err)
		}
	}
}
