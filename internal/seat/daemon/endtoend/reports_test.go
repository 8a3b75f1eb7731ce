package endtoend

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/seats"
)

func TestAnotherDaemonsSeatRunsUnconfinedOnlyOnceApproved(t *testing.T) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		t.Parallel()
		m := seats.New(t, user, instance.New)
		m.Seat("alpha", "claude", `{"mcp":[]}, "machineId": "other"`)
		m.Server.Assign("alpha", `{}`)
		record := m.Record("alpha")
		fails(t, m.Run("explain", "--seat", "alpha"), "unconfined")
		if t.Failed() {
			return
		}
		fails(t, m.Run("agent", "run", "alpha"), "unconfined", "usher daemon approve alpha")
		startDaemon(m)
		m.Reports("alpha", commonly.PhaseRefused)
		if n := m.Server.Requests("GET", "/events"); n > 0 {
			t.Errorf("it polled %d times", n)
		}
		wantText(t, m.Must("daemon", "approve", "alpha", "--yes"), "would run unconfined")
		if got := m.Ask("alpha", "run: touch "+m.Outside+"/file; echo status $?"); got != "status 0" || !m.Exists(m.Outside, "file") || m.Record("alpha") != record {
			t.Errorf("got %q, with the record\n%s", got, m.Record("alpha"))
		}
	})
}

func TestARecordCanBeApprovedWithNoDaemon(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Self(), instance.New)
	m.Seat("alpha", "claude", `{"mcp":[]}, "machineId": "other"`)
	kit.RemoveAll(m.Path("daemon"))
	wantText(t, m.Must("daemon", "approve", "alpha", "--yes"), "next start")
	m.Must("explain", "--seat", "alpha")
}

func TestCommandsSayWhatIsNotInForce(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Self(), instance.New)
	wantText(t, m.Must("daemon", "status"), "has not read")
	m.Server.Assign("alpha", fmt.Sprintf(`{"environment":{"sandbox":{"filesystem":{"read-outside":[%q]}}}}`, m.Outside))
	wantText(t, m.Must("daemon", "approve", "alpha", "--yes"), "not in force until the next `usher daemon run`")
	m.Must("daemon", "run", "--once")
	wantText(t, m.Run("agent", "attach", "claude", "--pod", "Demo", "--name", "alpha").Stderr, "replaces its environment")
	wantText(t, m.Run("agent", "detach", "alpha", "--force").Stderr, "token may still work", "sets this seat up again")

	m.Seat("beta", "claude", `{"model":"m"}`)
	start(m, "agent", "run", "beta")
	m.Ask("beta", "run: echo up")
	wantText(t, m.Must("agent", "list"), "none")
	m.Save("tokens/beta.json", strings.Replace(m.Record("beta"), `"model":"m"`, `"sandbox":{"trust":"public"}`, 1))
	list := m.Run("agent", "list")
	wantText(t, list.Stdout+list.Stderr, "unknown", "once the seat restarts")
	wantText(t, m.Must("explain", "--seat", "beta"), "once the seat restarts")
}

func TestASeatIsServedAndStoppedWhileNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Self(), instance.Hub)
	unread, full, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer unread.Close()
	defer full.Close()
	for i := range 150 { // the lines that refuse these overfill a pipe
		m.Server.Assign(fmt.Sprint("odd-", i), `{"state":"`+strings.Repeat("x", 600)+`"}`)
	}
	m.Server.Assign("alpha", stubRow)
	cmd := m.Command("daemon", "run")
	cmd.Stderr = full
	launch(m, cmd)
	m.Ask("alpha", "ping")
	m.Server.Unassign("alpha")
	kit.Eventually(t, "the seat stops", func() bool { return strings.Contains(m.Must("agent", "list"), "stopped") })
}
