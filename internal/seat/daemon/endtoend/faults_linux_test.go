package endtoend

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/seats"
)

// lingers starts a child that leaves the session and ignores signals, and then
// keeps the turn open until the file go appears.
const lingers = `run: setsid sh -c 'trap "" TERM HUP; exec sleep 9999' >/dev/null 2>&1 3>&1 & touch started; while [ ! -e go ]; do sleep 0.05; done; echo answer`

func inTurn(m *seats.Machine, name string) {
	m.T.Helper()
	kit.Eventually(m.T, name+" is in its turn", func() bool { return m.Exists(m.Path("workspaces/" + name + "/started")) })
}

func noneLeft(m *seats.Machine) {
	m.T.Helper()
	kit.Eventually(m.T, "no process is left", func() bool { return len(processes(m)) == 0 })
	m.Server.HangUp()
}

func TestADaemonEndedInATurnLeavesNoProcessAndTheNextAnswers(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			kit.ForEachUser(t, func(t *testing.T, user kit.User) {
				t.Parallel()
				m := seats.New(t, user, instance.New)
				m.Server.Assign("alpha", shellRow)
				first := startDaemon(m)
				event := m.Server.Mention(m.Server.Pod, "alpha", lingers)
				kit.Eventually(t, "the agent's child runs", func() bool {
					return slices.ContainsFunc(processes(m), func(p string) bool { return strings.HasPrefix(p, "sleep 9999") })
				})
				first.end(signal)
				noneLeft(m)
				m.Write(m.Path("workspaces/alpha/go"), "")
				startDaemon(m)
				if got, posts := m.Acked("alpha", event), m.Server.Posts(m.Server.Pod, "alpha"); got.Outcome != commonly.OutcomePosted || len(posts) != 1 {
					t.Errorf("%+v, posts %q", got, posts)
				}
				kit.Eventually(t, "the jail ends with the turn", func() bool { return len(processes(m)) == 1 })
			})
		})
	}
}

func TestKillsAtRandomMomentsLoseNoRecordOrMentionAndUnconfineNothing(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Ordinary(), instance.New)
	site := seat.Site{Dirs: m.Dirs, Env: m.Env()}
	names := []string{"alpha", "beta", "gamma"}
	events := map[string]string{}
	for round := range 12 {
		for _, name := range names {
			mode := []string{"none", "workspace"}[round%2]
			m.Server.Assign(name, fmt.Sprintf(`{"runtime":{"model":"m%d"},"environment":{"sandbox":{"mode":%q}}}`, round, mode))
		}
		name := names[round%len(names)]
		events[m.Server.Mention(m.Server.Pod, name, fmt.Sprintf("run: touch %s/escaped 2>/dev/null; echo round %d", m.Outside, round))] = name
		running := startDaemon(m)
		time.Sleep(rand.N(20 * time.Millisecond << (round % 6))) // the moment of the kill, not a wait for anything
		running.end(syscall.SIGKILL)
		noneLeft(m)
		keys, _ := site.Keys()
		for _, key := range keys {
			if s, err := site.Load(key); err != nil || !s.Derived() {
				t.Fatalf("round %d left %s as %+v, %v", round, key, s, err)
			}
		}
	}
	for event, name := range events { // the server's sweep, for a poll whose reply was lost
		if len(m.Server.Acks(name, event)) == 0 {
			m.Server.Redeliver(name, event)
		}
	}
	startDaemon(m)
	for round := range 12 {
		kit.Eventually(t, fmt.Sprint("an answer to round ", round), func() bool {
			return slices.Contains(m.Server.Posts(m.Server.Pod, names[round%len(names)]), fmt.Sprint("round ", round))
		})
	}
	if m.Exists(m.Outside, "escaped") {
		t.Error("a turn ran unconfined")
	}
}

func TestAgentsThatHangOrFloodHoldUpNoOtherSeat(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Ordinary(), instance.New)
	for _, name := range []string{"hangs", "floods", "works"} {
		m.Server.Assign(name, shellRow)
	}
	running := startDaemon(m)
	m.Server.Mention(m.Server.Pod, "hangs", lingers)
	m.Server.Mention(m.Server.Pod, "floods", "run: head -c 300000000 /dev/zero >&3; head -c 300000000 /dev/zero >&2; touch started; sleep 9999")
	inTurn(m, "hangs")
	if got := m.Ask("works", "run: echo fine"); got != "fine" {
		t.Errorf("got %q", got)
	}
	inTurn(m, "floods")
	if peak := peakKilobytes(running); peak > 200<<10 {
		t.Errorf("the daemon grew to %d kB", peak)
	}
	running.end(syscall.SIGTERM)
	noneLeft(m)
}

// peakKilobytes is the most memory that a process has had resident.
func peakKilobytes(p process) (size int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	_, rest, _ := strings.Cut(string(text), "\nVmHWM:")
	if _, err := fmt.Sscan(rest, &size); err != nil {
		panic(err)
	}
	return size
}

func TestAFullDiskLosesNothingAndTheDaemonCatchesUp(t *testing.T) {
	t.Parallel()
	m := seats.New(t, kit.Ordinary(), instance.Hub)
	m.Server.Assign("alpha", shellRow)
	// The state directory is a small file system that only the daemon sees.
	const script = `cp -a "$USHER_HOME" "$HOME/saved" && mount -t tmpfs -o size=1m tmpfs "$USHER_HOME" && cp -a "$HOME/saved/." "$USHER_HOME" && exec "$0" daemon run --interval 100ms`
	if result := m.Finish(m.Program("unshare", "-rm", "true")); result.Code != 0 {
		kit.Unavailable(t, "unshare: "+result.Stderr)
	}
	running := launch(m, m.Program("unshare", "-rm", "sh", "-c", script, kit.Binary(t)))
	if got := m.Ask("alpha", "run: echo before"); got != "before" {
		t.Fatalf("got %q", got)
	}
	state := fmt.Sprintf("/proc/%d/root%s", running.Process.Pid, m.Dirs.State)
	record := m.Read(state, "tokens/alpha.json")
	m.Reports("alpha", commonly.PhaseIdle)
	wantText(t, m.Finish(m.Program("sh", "-c", `mkdir "$0/filler"; cat /dev/zero > "$0/filler/all"`, state)).Stderr, "No space left")

	m.Server.Assign("alpha", strings.Replace(shellRow, `"claude"`, `"claude","model":"new"`, 1))
	m.Server.Assign("beta", stubRow)
	wantText(t, m.Reports("beta", commonly.PhaseFailed).LastError, "no space left")
	kit.Eventually(t, "alpha's trouble is reported", func() bool { return strings.Contains(m.Server.State("alpha").LastError, "no space left") })
	if now := m.Read(state, "tokens/alpha.json"); now != record || record == "" {
		t.Fatalf("the record went from\n%s\nto\n%s", record, now)
	}

	m.Finish(m.Program("rm", "-r", state+"/filler"))
	kit.Eventually(t, "the update is applied", func() bool { return m.Server.State("alpha").Model == "new" })
	m.Reports("alpha", commonly.PhaseIdle)
	if got := m.Ask("alpha", "run: echo after") + ", " + m.Ask("beta", "ping"); got != "after, stub: @beta ping" {
		t.Errorf("got %q", got)
	}
}
