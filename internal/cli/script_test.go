package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/usher/usher/internal/test/kit"
)

// TestScripts runs the transcripts in testdata/script. Each starts in
// $WORK/app, with $WORK/home as the home.
func TestScripts(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	bin := filepath.Dir(w.Symlink(kit.Binary(t), w.Outside+"/bin/usher"))
	testscript.Run(t, testscript.Params{
		Dir:         "testdata/script",
		WorkdirRoot: w.Workspace,
		Setup: func(env *testscript.Env) error {
			home, app := filepath.Join(env.WorkDir, "home"), filepath.Join(env.WorkDir, "app")
			env.Setenv("HOME", home)
			env.Setenv("PATH", bin+":/usr/bin:/bin")
			env.Cd = app
			return errors.Join(os.MkdirAll(home, 0o755), os.MkdirAll(app, 0o755))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"status": status},
	})
}

// status runs a command and requires that exit status: status 125 usher run.
func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	var exit *exec.ExitError
	if err := ts.Exec(args[1], args[2:]...); errors.As(err, &exit) {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}
