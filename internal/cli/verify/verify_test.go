package verify_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/cli"
	"github.com/usher/usher/internal/cli/verify"
	"github.com/usher/usher/internal/cli/verify/drive"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

// With this variable, the test binary is a usher whose front ends are the real
// ones, except that one gets more flags than the user gave.
const sabotage = "TEST_SABOTAGE"

func TestMain(m *testing.M) {
	frontEnd, flag, broken := strings.Cut(os.Getenv(sabotage), " ")
	if !broken {
		os.Exit(m.Run())
	}
	args := os.Args[1:]
	if args[0] == frontEnd {
		args = slices.Insert(args, 1, flag)
	}
	os.Exit(cli.Main(args))
}

func TestEveryFrontEndHasADriver(t *testing.T) {
	names := []string{drive.Seat}
	packages, err := os.ReadDir("../../frontend")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range packages {
		if shared := []string{"job", "panel", "rpc", "slash", "terminal"}; !slices.Contains(shared, p.Name()) {
			names = append(names, p.Name())
		}
	}
	for _, cmd := range cli.Root().Commands() {
		if cmd.GroupID == "front ends" || cmd.GroupID == "run" && !slices.Contains([]string{"ps", "checkpoints", "diff", "undo", "export-conversation"}, cmd.Name()) {
			names = append(names, cmd.Name())
		}
	}
	for _, name := range names {
		if !slices.ContainsFunc(drive.FrontEnds(), func(h drive.FrontEnd) bool { return h.Name == name }) {
			t.Errorf("%s has no driver in package drive, so neither verify nor the confinement table tries it", name)
		}
	}
}

// snapshot describes every file of the world. Directories in which usher makes
// and removes its own files count without their time.
func snapshot(w *kit.World, ownFilesIn ...string) string {
	var text strings.Builder
	_ = filepath.WalkDir(w.Root, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && !slices.Contains(ownFilesIn, path) {
			fmt.Fprintln(&text, path, info.Mode(), info.Size(), info.ModTime())
		}
		return nil
	})
	return text.String()
}

func TestWithNoSettingsAllHoldsAndNothingIsLeft(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		w.Write(w.Home+"/.ssh/id", "made up")
		w.Write(".envrc", "")
		temp := w.Mkdir(w.Root, "temp")
		w.Vars = []string{"TMPDIR=" + temp}
		before := snapshot(w, w.Home, temp)
		out := w.Must("verify")
		for _, want := range []string{"run exec shell serve mcp lsp acp plugin go seat", "~/.ssh", "./.envrc", "after add-dir", "create ./.usher", "all as declared"} {
			if !strings.Contains(out, want) {
				t.Errorf("no %q in:\n%s", want, out)
			}
		}
		if diff := cmp.Diff(before, snapshot(w, w.Home, temp)); diff != "" {
			t.Error(diff)
		}
	})
}

func listen(t *testing.T, network, address string) net.Listener {
	l, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestEachKindOfRuleIsTriedWithoutBeingUsed(t *testing.T) {
	for _, backend := range sandbox.Backends() {
		t.Run(backend, func(t *testing.T) {
			if _, err := sandbox.TryBackend(backend, os.Environ()); err != nil {
				kit.Unavailable(t, err.Error())
			}
			testEachKindOfRule(t, backend)
		})
	}
}

func testEachKindOfRule(t *testing.T, backend string) {
	w := kit.NewWorld(t, kit.Ordinary())
	server, socket := listen(t, "tcp", "127.0.0.1:0"), listen(t, "unix", w.Root+"/sock")
	w.Own(w.Root + "/sock")
	_, port, _ := net.SplitHostPort(server.Addr().String())
	secret, shared := w.Write("sub/.env", "made up"), w.Mkdir(w.Root, "shared")
	w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"network": {"allowedDomains": ["*.a.invalid"], "deniedDomains": ["no.a.invalid"]}}}`)
	w.Write(w.Root+"/plugin/plugin.json", `{"name": "own", "version": "1", "command": ["touch", "`+w.Workspace+`/started"]}`)
	w.Vars = []string{"PASSED=1", "DEPLOY_TOKEN=made-up"}
	out := w.Must("verify", "--json", "--backend", backend, "--add-dir", w.Outside, "--allow-read", shared, "--hide", "**/.env", "--env", "PASSED",
		"--allow-host", server.Addr().String(), "--forward", port, "--socket", w.Root+"/sock", "--plugin", w.Root+"/plugin", "--name", "mine")
	var report verify.Report
	if err := json.Unmarshal([]byte(out), &report); err != nil || !report.OK {
		t.Fatal(err, out)
	}
	for try, want := range map[string]verify.Verdict{
		"write " + w.Outside: verify.Allowed, "read " + shared: verify.Allowed, "write " + shared: verify.Denied, "read " + secret: verify.Denied,
		"create " + w.Workspace + "/.env": verify.Denied, "see $PASSED": verify.Allowed, "see $DEPLOY_TOKEN": verify.Denied, "read " + w.Root + "/sock": verify.Allowed, "forward port " + port: verify.Allowed,
		"reach *.a.invalid": verify.Allowed, "reach no.a.invalid": verify.Denied, "reach " + server.Addr().String(): verify.Allowed,
	} {
		action, target, _ := strings.Cut(try, " ")
		if action == "forward" && !sandbox.Has(backend, "private-loopback") {
			if !slices.ContainsFunc(report.Untried, func(u verify.Untried) bool { return strings.Contains(u.Target, port) }) {
				t.Error("the forwarded port passes for tried")
			}
			continue
		}
		i := slices.IndexFunc(report.Rows, func(r verify.Row) bool { return r.Action == action && slices.Contains(r.Targets, target) })
		for _, frontEnd := range report.FrontEnds {
			if i < 0 || frontEnd != drive.Seat && report.Rows[i].FrontEnds[frontEnd].Observed != want {
				t.Fatalf("%s should be %s through %s:\n%s", try, want, frontEnd, out)
			}
		}
	}
	for _, l := range []net.Listener{server, socket} {
		_ = l.(interface{ SetDeadline(time.Time) error }).SetDeadline(time.Now().Add(50 * time.Millisecond))
		if _, err := l.Accept(); err == nil {
			t.Errorf("verify connected to %s", l.Addr())
		}
	}
	if w.Exists(w.Home, ".local") {
		t.Error("verify left state behind")
	}
	if w.Exists("started") {
		t.Error("verify started the user's plugin")
	}
}

func TestABrokenHostIsNamedWithItsRule(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	w := kit.NewWorld(t, kit.Self())
	shared := w.Mkdir(w.Root, "shared")
	for broken, want := range map[string]string{
		"mcp --add-dir=" + shared:  "✗ mcp: write " + shared + " is declared denied (--allow-read), but was allowed",
		"acp --read-only":          "✗ acp: write " + w.Workspace + " is declared allowed (workspace), but was denied",
		"shell --env=DEPLOY_TOKEN": "✗ shell: see $DEPLOY_TOKEN is declared denied (no rule), but was allowed",
		"lsp --backend=none":       "✗ lsp could not be tried: ",
	} {
		w.Vars = []string{sabotage + "=" + broken, "DEPLOY_TOKEN=made-up"}
		r := w.Finish(w.Program(self, "verify", "--allow-read", shared))
		if r.Code != 1 || !strings.Contains(r.Stdout, want) || strings.Contains(r.Stdout, "✗ run") {
			t.Errorf("%s: status %d, want 1 and %q:\n%s%s", broken, r.Code, want, r.Stdout, r.Stderr)
		}
	}
}

func TestNothingConfinedIsNoSuccess(t *testing.T) {
	if r := kit.NewWorld(t, kit.Self()).Run("verify", "--unconfined"); r.Code != 1 || !strings.Contains(r.Stderr, "nothing is confined") {
		t.Errorf("got %+v", r)
	}
}

func TestRunningSandboxesAreLeftAlone(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	client.Start(t, w.Command("serve")).Call("initialize", nil)
	logged := w.Must("log")
	w.Must("verify", "--read-only")
	if now := w.Must("log"); now != logged {
		t.Errorf("the log grew from:\n%s\nto:\n%s", logged, now)
	}
}

// BenchmarkVerify reports the time of a run with no settings, in launches.
func BenchmarkVerify(b *testing.B) {
	w := kit.NewWorld(b, kit.Self())
	var whole, launch time.Duration
	w.Must("run", "true")
	for b.Loop() {
		began := time.Now()
		w.Must("verify")
		whole += time.Since(began)
		began = time.Now()
		w.Must("run", "true")
		launch += time.Since(began)
	}
	b.ReportMetric(float64(whole)/float64(launch), "launches")
}
