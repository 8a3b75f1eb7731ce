//go:build linux

package usher_test

import (
	"bufio"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher"
	"github.com/usher/usher/internal/test/kit"
)

var outsideEnv = os.Environ()

// TestMain gives the examples an usher on PATH, and no settings.
func TestMain(m *testing.M) {
	binary, err := kit.Build()
	check(err)
	home := scratch()
	for name, value := range map[string]string{"PATH": filepath.Dir(binary) + ":/usr/bin:/bin", "HOME": home, "USHER_HOME": home + "/usher", "CLAUDE_CONFIG_DIR": ""} {
		check(os.Setenv(name, value))
	}
	status := m.Run()
	kit.RemoveAll(home)
	os.Exit(status)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, w *kit.World, opts usher.Options) *usher.Sandbox {
	t.Helper()
	opts.Program, opts.Log = w.Command, t.Output()
	sb, err := usher.Open(t.Context(), opts)
	must(t, err)
	t.Cleanup(func() { sb.Close() })
	return sb
}

func sh(script string) usher.Command { return usher.Command{Args: []string{"sh", "-c", script}} }

// background runs a script until its first line, and leaves the rest of its output unread.
func background(ctx context.Context, t *testing.T, sb *usher.Sandbox, script string) (finish func() error) {
	out, in := io.Pipe()
	c, done := sh(script), make(chan error, 1)
	c.Stdout = in
	go func() {
		done <- sb.Run(ctx, c)
		in.Close()
	}()
	_, err := bufio.NewReader(out).ReadString('\n')
	must(t, err)
	return func() error {
		_, _ = io.Copy(io.Discard, out)
		return <-done
	}
}

func TestACommandHasItsStreamsDirectoryAndVariables(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	sub := w.Mkdir("sub")
	sb := open(t, w, usher.Options{})
	input := strings.Repeat("\xff\x00bytes\n", 1<<19)
	var stdout, stderr strings.Builder
	err := sb.Run(t.Context(), usher.Command{
		Args: []string{"sh", "-c", `cat; echo "$PWD $A $1" >&2; exit 125`, "sh", "--"}, Dir: "sub", Env: []string{"A=b, c"},
		Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr,
	})
	if !reflect.DeepEqual(err, &usher.ExitError{Code: 125}) || stdout.String() != input || stderr.String() != sub+" b, c --\n" {
		t.Errorf("%v, with %d of %d bytes and %q", err, stdout.Len(), len(input), stderr.String())
	}
	if err := sb.Run(t.Context(), usher.Command{Args: []string{"--no-such-program"}}); !reflect.DeepEqual(err, &usher.ExitError{Code: 127}) {
		t.Error(err)
	}
}

func TestAGrantReachesOnlyItsSandboxWhileOutputIsUnread(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w, ctx := kit.NewWorld(t, user), t.Context()
		sb, other := open(t, w, usher.Options{}), open(t, w, usher.Options{})
		flooding, cancel := context.WithCancel(ctx)
		finish := background(flooding, t, sb, "yes")
		must(t, sb.Grant(ctx, usher.Write, w.Outside))
		must(t, sb.Run(ctx, sh("touch ../outside/granted")))
		_ = other.Run(ctx, sh("touch ../outside/other"))
		_ = open(t, w, usher.Options{}).Run(ctx, sh("touch ../outside/later"))
		must(t, sb.Revoke(ctx, usher.Write, w.Outside))
		_ = sb.Run(ctx, sh("touch ../outside/revoked"))
		if made, _ := filepath.Glob(w.Outside + "/*"); !slices.Equal(made, []string{w.Outside + "/granted"}) {
			t.Errorf("made %q", made)
		}
		for _, change := range []func(context.Context, usher.Kind, string) error{sb.Grant, sb.Revoke} {
			before, _ := sb.Why(ctx, usher.Host, "example.com:443")
			must(t, change(ctx, usher.Host, "example.com"))
			if after, err := sb.Why(ctx, usher.Host, "example.com:443"); err != nil || after.Allowed == before.Allowed {
				t.Errorf("still %+v: %v", after, err)
			}
		}
		cancel()
		if err := finish(); !errors.Is(err, context.Canceled) {
			t.Error(err)
		}
	})
}

func TestAnEndedContextKillsAllThatTheCommandStarted(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	sb := open(t, w, usher.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	finish := background(ctx, t, sb, "setsid sleep 600 & echo $! >pid; echo started; wait")
	alive := sh("kill -0 $(cat pid)")
	must(t, sb.Run(t.Context(), alive))
	cancel()
	if err := finish(); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	kit.Eventually(t, "the daemon's end", func() bool { return errors.As(sb.Run(t.Context(), alive), new(*usher.ExitError)) })
}

func TestAHeldFileIsAppliedOnlyAsReviewed(t *testing.T) {
	w, ctx := kit.NewWorld(t, kit.Ordinary()), t.Context()
	sb := open(t, w, usher.Options{})
	must(t, sb.Run(ctx, sh("echo export A=1 >.envrc")))
	requests, err := sb.Requests(ctx)
	if err != nil || len(requests) != 1 || requests[0].Kind != usher.Held {
		t.Fatalf("%+v: %v", requests, err)
	}
	id := requests[0].ID
	if err := sb.Approve(ctx, id, usher.Approval{}); !errors.As(err, new(*usher.RefusedError)) || w.Read(".envrc") != "" {
		t.Fatalf("with no review: %v", err)
	}
	review, err := sb.Review(ctx, id)
	must(t, err)
	must(t, sb.Approve(ctx, id, usher.Approval{Digest: review.Digest}))
	if !strings.Contains(review.Text, "+export A=1") || w.Read(".envrc") != "export A=1\n" {
		t.Errorf("shown %q, and applied %q", review.Text, w.Read(".envrc"))
	}
	if err := sb.Deny(ctx, id); !errors.Is(err, usher.ErrStale) {
		t.Error(err)
	}
}

func TestOpenSaysWhyNothingRuns(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	standIn := func(script string) func(...string) *exec.Cmd {
		return func(...string) *exec.Cmd { return w.Program("sh", "-c", script) }
	}
	off := kit.NewWorld(t, kit.Self())
	off.Write(off.Home+"/.config/usher/settings.json", `{"sandbox": {"enabled": false}}`)
	for name, c := range map[string]struct {
		opts usher.Options
		want error
	}{
		"not on PATH":     {usher.Options{Program: usher.Binary("no-such-usher")}, usher.ErrNotInstalled},
		"no such file":    {usher.Options{Program: usher.Binary(w.Outside + "/usher")}, usher.ErrNotInstalled},
		"first release":   {usher.Options{Program: standIn(`read _; echo '{"id":1,"result":{"protocolVersion":1,"confined":true}}'; read _`)}, usher.ErrVersion},
		"lacks a flag":    {usher.Options{Program: standIn(`echo "usher: unknown flag: --secret" >&2; exit 2`)}, usher.ErrVersion},
		"another program": {usher.Options{Program: standIn("true")}, usher.ErrVersion},
		"turned off":      {usher.Options{Program: off.Command}, usher.ErrUnconfined},
	} {
		c.opts.Log = io.Discard
		if sb, err := usher.Open(t.Context(), c.opts); sb != nil || !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
	_, err := usher.Open(t.Context(), usher.Options{Program: w.Command, AddDirs: []string{"--unconfined"}, Log: io.Discard})
	if refused, ok := errors.AsType[*usher.RefusedError](err); !ok || !strings.Contains(refused.Message, "/--unconfined") {
		t.Errorf("a missing directory: %v", err)
	}
}

func TestAnEndedSandboxRunsNothing(t *testing.T) {
	for _, killed := range []bool{false, true} {
		w := kit.NewWorld(t, kit.Self())
		var started []*exec.Cmd
		sb, err := usher.Open(t.Context(), usher.Options{Program: func(args ...string) *exec.Cmd {
			started = append(started, w.Command(args...))
			return started[len(started)-1]
		}})
		must(t, err)
		finish := background(t.Context(), t, sb, "echo started; sleep 600")
		if killed {
			must(t, started[0].Process.Kill())
		} else {
			must(t, sb.Close())
		}
		for _, err := range []error{finish(), sb.Run(t.Context(), sh("touch made")), sb.Grant(t.Context(), usher.Write, w.Outside)} {
			if !errors.Is(err, usher.ErrClosed) || w.Exists("made") {
				t.Errorf("killed is %v: %v", killed, err)
			}
		}
		if err := sb.Close(); (err != nil) != killed {
			t.Errorf("killed is %v, and Close gave %v", killed, err)
		}
	}
}

func TestEachFlagHasAnOption(t *testing.T) {
	var opts usher.Options
	for _, field := range reflect.ValueOf(&opts).Elem().Fields() {
		for _, sample := range []any{"x", []string{"x"}, true, 1} {
			if field.Type() == reflect.TypeOf(sample) {
				field.Set(reflect.ValueOf(sample))
			}
		}
	}
	w := kit.NewWorld(t, kit.Self())
	var passed string
	opts.Program = func(args ...string) *exec.Cmd {
		passed = " " + strings.Join(args, " ") + " --help"
		return w.Program("false")
	}
	_, _ = usher.Open(t.Context(), opts)
	flags := func(text string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(` --[a-z-]+`).FindAllString(text, -1))))
	}
	if diff := cmp.Diff(flags(w.Must("run", "--help")), flags(passed)); diff != "" {
		t.Error(diff)
	}
}

func TestAnotherModuleConfinesACommand(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	manual := w.Read(kit.ModuleRoot(), "docs/go.md")
	_, program, _ := strings.Cut(manual, "```go\n")
	program, _, _ = strings.Cut(program, "```")
	const module = "github.com/usher/usher"
	dir := w.Mkdir(w.Root, "module")
	w.Write(dir+"/main.go", program)
	w.Write(dir+"/go.mod", "module confine\ngo 1.26.0\nrequire "+module+" v0.0.0\nreplace "+module+" => "+kit.ModuleRoot()+"\n")
	build := exec.Command("sh", "-ec", "go build -buildvcs=false; go list -deps -f '{{if not .Standard}}{{.ImportPath}}{{end}}'")
	build.Dir, build.Env = dir, append(outsideEnv, "CGO_ENABLED=0", "GOPROXY=off", "GOFLAGS=")
	if out, err := build.CombinedOutput(); err != nil || string(out) != module+"/internal/sys/tail\n"+module+"\nconfine\n" {
		t.Fatalf("%v, with these imports:\n%s", err, out)
	}
	w.Vars = []string{"PATH=" + filepath.Dir(kit.Binary(t)) + ":/usr/bin:/bin"}
	r := w.Finish(w.Program(dir+"/confine", "sh", "-c", "touch made ../outside/made"))
	if r.Code != 1 || !w.Exists("made") || w.Exists(w.Outside, "made") {
		t.Errorf("%+v", r)
	}
}
