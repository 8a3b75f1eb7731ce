package gate_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/test/kit"
)

var calls string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("/var/tmp", "usher-calls-")
	if err != nil {
		panic(err)
	}
	calls = dir + "/bin/calls"
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", calls, "../../test/kit/calls")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	status := 1
	if build.Run() == nil && os.Chmod(dir, 0o755) == nil {
		status = m.Run()
	}
	os.RemoveAll(dir)
	os.Exit(status)
}

// A mode is one way to run the gate.
type mode struct {
	name  string
	flags []string
}

var (
	writesOnly = mode{"writes", nil}
	everyCall  = mode{"reads", []string{"--hide", "**/*.hidden"}}
	bubblewrap = mode{"bwrap", []string{"--backend", "bwrap"}}
	walled     = mode{"landlock", []string{"--backend", "landlock", "--hide", "**/*.hidden"}}
)

func (m mode) judgesReads() bool { return slices.Contains(m.flags, "--hide") }

func (m mode) run(w *kit.World, argv ...string) kit.Result {
	return w.Run(slices.Concat([]string{"run"}, m.flags, []string{"--"}, argv)...)
}

func inEachMode(t *testing.T, test func(*testing.T, *kit.World, mode)) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		for _, m := range []mode{writesOnly, everyCall, bubblewrap, walled} {
			t.Run(m.name, func(t *testing.T) { test(t, kit.NewWorld(t, user), m) })
		}
	})
}

// outside runs a program in an empty directory, with no more rights than a sandbox has.
func outside(w *kit.World, argv ...string) string {
	if w.User.UID == 0 {
		argv = append([]string{"setpriv", "--bounding-set=-all", "--inh-caps=-all"}, argv...)
	}
	cmd := w.Program(argv[0], argv[1:]...)
	cmd.Dir = kit.TempDir(w.T, w.User)
	return w.Finish(cmd).Stdout
}

func same(t *testing.T, want, got string) {
	t.Helper()
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" || want == "" {
		t.Errorf("(-outside +inside):\n%.3000s", diff)
	}
}

func TestRandomCallsEndAsTheyDoOutside(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		for seed := range 4 {
			w.Workspace = w.Mkdir(w.Root, fmt.Sprint("seed", seed))
			same(t, outside(w, calls, "random", fmt.Sprint(seed)), m.run(w, calls, "random", fmt.Sprint(seed)).Stdout)
		}
	})
}

func TestBadInputGetsTheKernelsOwnErrors(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		same(t, outside(w, calls, "odd"), m.run(w, calls, "odd").Stdout)
	})
}

func TestNoRouteMakesAProtectedName(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"filesystem": {"denyWrite": ["tool/run.json"]}}}`)
		if got := m.run(w, calls, "routes", "tool/run.json"); got.Stdout != "" || got.Code != 0 {
			t.Errorf("%+v", got)
		}
		want := outside(w, calls, "routes", "tool/run.json")
		if m.judgesReads() { // callers fall back to openat
			want = strings.Replace(want, "openat2\n", "", 1)
		}
		same(t, want, m.run(w, calls, "routes", "free/run.json").Stdout)

		// What is held shows inside, and never outside.
		m.run(w, calls, "routes", ".vscode/tasks.json")
		if w.Exists(".vscode/tasks.json") {
			t.Error("a route reached the real name")
		}
	})
}

func TestASwappedPathGainsNothing(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		w.Write("a.hidden", "x")
		w.Write("shown", "x")
		tries := [][3]string{{"swap", "free", "true"}, {"swap", ".usher", "false"}}
		if m.judgesReads() {
			tries = [][3]string{{"swap-read", "shown", "true"}, {"swap-read", "a.hidden", "false"}, {"swap", "b.hidden", "false"}}
		}
		for _, try := range tries {
			same(t, "won: "+try[2]+"\n", m.run(w, calls, try[0], try[1]).Stdout)
		}
	})
}

func TestCallsThatBlockHoldUpNoOther(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		same(t, "true false\n", m.run(w, calls, "flood", ".usher").Stdout)
		const script = `mkfifo pipe; timeout 0.1 sh -c 'echo > pipe'; echo $?; cat pipe & echo through > pipe; wait; echo out > /dev/stdout; echo fd 3>&1 > /dev/fd/3`
		same(t, "124\nthrough\nout\nfd\n", m.run(w, "sh", "-c", "("+script+") | cat").Stdout)
	})
}

func TestWithoutItsGateOrUsherNothingPasses(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	sh := w.Shell()
	sh.Must("(while :; do mkdir .usher; echo x > .envrc; done 2>/dev/null &)")
	members := kit.Descendants(sh.Cmd.Process.Pid)
	if err := syscall.Kill(members[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	kit.Eventually(t, "the jail to end", func() bool { return !slices.ContainsFunc(members, kit.Alive) && !w.Exists(".envrc") })
	if w.Exists(".usher") {
		t.Error("a call passed")
	}
}

func TestTheGateLendsNoRightOfTheSupervisors(t *testing.T) {
	inEachMode(t, func(t *testing.T, w *kit.World, m mode) {
		const script = `p=/proc/$PPID; for f in $p/mem $p/environ $p/maps $p/task/*/root/etc/passwd $p/task/*/fd/* $p/task/*/mem; do
			head -c0 $f && echo read $f; true >> $f && echo wrote $f; done 2>/dev/null; grep -c ^Name /proc/self/status`
		same(t, "1\n", m.run(w, "sh", "-c", script).Stdout)
	})
}

// refusals are the tests that ask for what no sandbox has: new namespaces,
// clone3, or another process's limits.
var refusals = regexp.MustCompile(`^syscall/Test(CloneNEWUSER|EmptyCredGroups|Unshare|GroupCleanupUser|CloneTimeNamespace|AmbientCapsUserns|PidFDWithUserNS|PidFDClone3|PrlimitFileLimit|PrlimitOtherProcess)`)

func TestGosOwnFileTestsEndAsTheyDoOutside(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	packages, bin := []string{"os", "io/fs", "path/filepath", "archive/tar", "archive/zip", "syscall"}, w.Mkdir("bin")
	build := exec.Command("go", append([]string{"test", "-c", "-vet=off", "-ldflags=-s", "-o", bin}, packages...)...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	out, err := build.CombinedOutput()
	root, _ := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	goRoot := strings.TrimSpace(string(root))
	verdicts := func(text, pkg string) (all []string) {
		for _, m := range regexp.MustCompile(`--- (\w+): (\S+)`).FindAllStringSubmatch(text, -1) {
			if name := pkg + "/" + m[2]; !refusals.MatchString(name) {
				all = append(all, name+" "+m[1])
			}
		}
		slices.Sort(all)
		return all
	}
	w.Vars = []string{"TMPDIR=" + w.Mkdir("tmp"), "GOROOT=" + goRoot}
	for _, pkg := range packages {
		argv := []string{"sh", "-c", `cd "$GOROOT/src/$1" && "$2" -test.short -test.v 2>&1 | cat`, "sh", pkg, filepath.Join(bin, filepath.Base(pkg)+".test")}
		want := verdicts(outside(w, argv...), pkg)
		for _, m := range []mode{writesOnly, everyCall} {
			m.flags = append(m.flags, "--allow-read", goRoot, "--env", "TMPDIR", "--env", "GOROOT")
			t.Run(pkg+"/"+m.name, func(t *testing.T) {
				same(t, strings.Join(want, "\n"), strings.Join(verdicts(m.run(w, argv...).Stdout, pkg), "\n"))
			})
		}
	}
}
