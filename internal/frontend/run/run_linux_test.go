package run_test

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestArgumentsAndPipesPassUnchanged(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	args := []string{"x!y", "", "a b", "$Z", "--help", "-c", "a\nb;", "\xff\xfe"}
	if got := w.Must(append([]string{"run", "printf", "[%s]"}, args...)...); got != "["+strings.Join(args, "][")+"]" {
		t.Errorf("got %q", got)
	}
	input := make([]byte, 5<<20)
	_, _ = rand.Read(input)
	cmd := w.Command("run", "cat")
	cmd.Stdin = bytes.NewReader(input)
	if result := w.Finish(cmd); result.Stdout != string(input) {
		t.Errorf("got %d other bytes: %s", len(result.Stdout), result.Stderr)
	}
}

func TestTheExitStatusIsAsInAShell(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	w.Write("data", "")
	if err := os.Chmod(w.Write("script", "exit 9"), 0o755); err != nil {
		t.Fatal(err)
	}
	for want, argv := range map[int][]string{
		7: {"sh", "-c", "exit 7"}, 9: {"./script"}, 126: {"./data"}, 127: {"no-such-program"},
		137: {"sh", "-c", "kill -KILL $$"}, 139: {"sh", "-c", "kill -SEGV $$"}, 143: {"sh", "-c", "kill $$"},
	} {
		if result := w.Run(append([]string{"run", "--"}, argv...)...); result.Code != want {
			t.Errorf("%q: %+v", argv, result)
		}
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "INT": syscall.SIGINT, "HUP": syscall.SIGHUP, "USR1": syscall.SIGUSR1} {
		var output kit.Transcript
		cmd := w.Command("run", "--", "sh", "-c", "trap 'exit 42' "+name+"; echo ready; while :; do sleep 0.05; done")
		cmd.Stdout = &output
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		output.Await(t, "ready")
		_ = cmd.Process.Signal(sig)
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 42 {
			t.Errorf("after SIG%s: %v", name, cmd.ProcessState)
		}
	}
}

func TestInheritedDescriptorsGiveNoAccess(t *testing.T) {
	t.Parallel()
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		file := w.Write(w.Outside+"/f", "one\ntwo\n")
		try := func(script, redirect string) string {
			return w.Finish(w.Program("sh", "-c", `{ "$0" run -- sh -c "$1"; } `+redirect, kit.Binary(t), script)).Stdout
		}
		for script, redirect := range map[string]string{
			"cat /proc/self/fd/7/f /proc/1/fd/7/f": "7<" + w.Outside,
			"cat /proc/self/fd/0/f":                "<" + w.Outside,
		} {
			if got := try(script, redirect); got != "" {
				t.Errorf("%s read %q", script, got)
			}
			if got := w.Finish(w.Program("sh", "-c", "{ "+script+"; } "+redirect)).Stdout; got == "" {
				t.Errorf("%s reads nothing outside either", script)
			}
		}
		if try("echo three >> /proc/self/fd/0", "<"+file); w.Read(file) != "one\ntwo\n" {
			t.Errorf("input was written to: %q", w.Read(file))
		}
		if got := w.Finish(w.Program("sh", "-c", `{ "$0" run -- sh -c 'read line'; cat; } <`+file, kit.Binary(t))).Stdout; got != "two\n" {
			t.Errorf("the rest of the input is %q", got)
		}
	})
}

func TestAFailureAfterARefusalSaysHowToAllowIt(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Ordinary())
	if result := w.Run("run", "--", "curl", "-sf", "https://api.example/"); !strings.Contains(result.Stderr, "usher allow-host api.example:443") {
		t.Errorf("%+v", result)
	}
	if result := w.Run("run", "--", "sh", "-c", "curl -sf https://api.example/; true"); result.Stderr != "" {
		t.Errorf("a command that succeeded got: %s", result.Stderr)
	}
}
