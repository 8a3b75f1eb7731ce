package limits_test

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/mountinfo"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit"
)

func onEachBackend(t *testing.T, test func(t *testing.T, w *kit.World, backend string)) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		for _, backend := range sandbox.Backends() {
			t.Run(backend, func(t *testing.T) { test(t, kit.NewWorld(t, user), backend) })
		}
	})
}

func need(t *testing.T, resource policy.Resource) {
	if _, err := sandbox.TryLimit(resource); err != nil {
		t.Skip(err) // it takes rights that no installation can give
	}
}

// limitsProcesses reports whether the limit can hold. Where it cannot, the launch must be refused.
func limitsProcesses(t *testing.T, w *kit.World, backend string) bool {
	if w.User.UID == 0 {
		need(t, policy.Processes)
	}
	if sandbox.Has(backend, jail.Limits) {
		return true
	}
	result := w.Run("run", "--backend", backend, "--max-processes", "30", "--", "true")
	if result.Code != 0 && (result.Code != 125 || !strings.Contains(result.Stderr, "only with a control group")) {
		t.Errorf("%+v", result)
	}
	return result.Code == 0
}

// fill forks up to 60 children that wait, and prints how many it got.
const fill = `$n = 0; while ($n < 60 && defined($pid = fork)) { if (!$pid) { close STDOUT; close STDERR; sleep 600; exit } $n++ } print $n`

func TestProcessesAreLimited(t *testing.T) {
	onEachBackend(t, func(t *testing.T, w *kit.World, backend string) {
		if !limitsProcesses(t, w, backend) {
			return
		}
		forks := func(flags ...string) int {
			n, _ := strconv.Atoi(w.Must(slices.Concat([]string{"run", "--backend", backend}, flags, []string{"--", "perl", "-e", fill})...))
			return n
		}
		if free, limited := forks(), forks("--max-processes", "30"); free != 60 || limited < 20 || limited >= 30 {
			t.Errorf("it forked %d times with no limit, and %d times with one of 30", free, limited)
		}
	})
}

func TestACommandCannotRaiseItsLimit(t *testing.T) {
	onEachBackend(t, func(t *testing.T, w *kit.World, backend string) {
		if !limitsProcesses(t, w, backend) {
			return
		}
		script := `ulimit -u 1000 2>/dev/null; exec perl -e "$0"`
		if n, err := strconv.Atoi(w.Must("run", "--backend", backend, "--max-processes", "30", "--", "bash", "-c", script, fill)); err != nil || n >= 30 {
			t.Errorf("it forked %d times (%v)", n, err)
		}
	})
}

// churn keeps a sandbox at its limit from sessions of its own. Each process
// has at most 2 children to a depth of 7, and ends within two minutes.
const churn = `use POSIX; $| = 1; alarm 120;
for ($depth = 0, $children = 0; $depth < 7 && $children < 2;) {
	$pid = fork;
	if (!defined $pid) { print "full\n" unless $said++; select undef, undef, undef, 0.002 }
	elsif ($pid) { $children++ }
	else { setsid; alarm 120; $depth++; $children = 0 }
}
sleep 120`

func TestASandboxAtItsLimitStillObeysAndCanBeKilled(t *testing.T) {
	need(t, policy.Processes)
	for _, backend := range sandbox.Backends() {
		t.Run(backend, func(t *testing.T) {
			w := kit.NewWorld(t, kit.Self())
			sh := w.Shell("--backend", backend, "--name", "box", "--max-processes", "24")
			before := len(kit.Descendants(sh.Cmd.Process.Pid))
			remote, err := sandbox.Dial(dirs.Dirs{State: w.Home + "/.local/state/usher"}, "box")
			if err != nil {
				t.Fatal(err)
			}
			defer remote.Close()
			var output kit.Transcript
			p, err := remote.Start(t.Context(), sandbox.Command{Argv: []string{"perl", "-e", churn}, Stdout: &output})
			if err != nil {
				t.Fatal(err)
			}
			output.Await(t, "full")
			w.Must("run", "--backend", backend, "--max-processes", "24", "--", "sh", "-c", "true & wait")
			if sandbox.Has(backend, jail.Limits) {
				w.Must("exec", "box", "--", "true")
			}
			if err := p.Kill(); err != nil {
				t.Fatal(err)
			}
			if _, err := p.Wait(); err != nil || len(kit.Descendants(sh.Cmd.Process.Pid)) != before {
				t.Errorf("after the kill (%v), %v are left", err, kit.Descendants(sh.Cmd.Process.Pid))
			}
			sh.Must("/bin/true")
		})
	}
}

func TestMemoryIsLimitedOrTheLaunchIsRefused(t *testing.T) {
	onEachBackend(t, func(t *testing.T, w *kit.World, backend string) {
		script := `for mib in 8 96; do dd if=/dev/zero of=/dev/null bs=${mib}M count=1 2>/dev/null; echo $mib $?; done`
		run := func(flags ...string) kit.Result {
			return w.Run(slices.Concat([]string{"run", "--backend", backend}, flags, []string{"--", "sh", "-c", script})...)
		}
		if result := run(); result.Stdout != "8 0\n96 0\n" {
			t.Fatalf("with no limit: %+v", result)
		}
		result := run("--max-memory", "48M")
		shown := w.Run("explain", "--backend", backend, "--max-memory", "48M").Code == 0
		refused := result.Code == 125 && result.Stdout == "" && strings.Contains(result.Stderr, "--max-memory: the limit memory=48M cannot be enforced")
		if shown && result.Stdout != "8 0\n96 137\n" || !shown && !refused {
			t.Errorf("explain accepts it: %v, but the launch gave %+v", shown, result)
		}
	})
}

// groupsOf returns the directories of the control groups that usher made for a shell.
func groupsOf(sh *kit.Shell) (groups []string) {
	mounts, _ := mountinfo.Read()
	for line := range strings.Lines(sh.Must("cat /proc/self/cgroup")) {
		for _, m := range mounts {
			dir := m.Path + strings.TrimPrefix(strings.TrimSpace(line[strings.Index(line, "/"):]), strings.TrimSuffix(m.Root, "/"))
			if strings.Contains(line, "/usher-") && strings.HasPrefix(m.Type, "cgroup") && exists(dir) {
				groups = append(groups, dir)
			}
		}
	}
	return groups
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func TestControlGroupsEndWithTheirSandbox(t *testing.T) {
	need(t, policy.Memory)
	w := kit.NewWorld(t, kit.Self())
	for _, killed := range []bool{false, true} {
		sh := w.Shell("--max-memory", "1G", "--max-processes", "100")
		sh.Must("(setsid sleep 600 &)")
		groups := groupsOf(sh)
		if len(groups) == 0 {
			t.Fatal("the shell is in no group of usher's")
		}
		if killed {
			_ = sh.Cmd.Process.Kill()
			kit.Eventually(t, "the groups to go", func() bool { return !slices.ContainsFunc(groups, exists) })
		} else if sh.End(); slices.ContainsFunc(groups, exists) {
			t.Errorf("some of %q are left", groups)
		}
	}
}

func TestAGrantThatCouldLiftALimitIsRefused(t *testing.T) {
	need(t, policy.Memory)
	w := kit.NewWorld(t, kit.Self())
	if result := w.Run("explain", "--max-memory", "1G", "--add-dir", "/sys/fs"); result.Code == 0 || !strings.Contains(result.Stderr, "could lift it") {
		t.Errorf("%+v", result)
	}
}
