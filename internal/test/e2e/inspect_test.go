//go:build linux

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestTheLogCanBeFollowedAcrossItsRotation(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	w.Must("run", "--name", "first", "--", "true")
	var shown kit.Transcript
	follow := w.Command("log", "-f")
	follow.Stdout = &shown
	if err := follow.Start(); err != nil {
		t.Fatal(err)
	}
	shown.Await(t, "first")
	w.Must("run", "--name", "second", "--", "true")
	log := w.Home + "/.local/state/usher/log.jsonl"
	if err := os.Rename(log, log+".1"); err != nil {
		t.Fatal(err)
	}
	w.Must("run", "--name", "third", "--", "true")
	shown.Await(t, "second")
	shown.Await(t, "third")
	_ = follow.Process.Signal(os.Interrupt)
	if err := follow.Wait(); err != nil || strings.Count(shown.String(), "first") != 2 {
		t.Errorf("got %v after:\n%s", err, &shown)
	}
}

func TestWhyEnvAgreesWithWhatACommandGets(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	const value = "the-value-outside"
	w.Write(w.Home+"/.config/usher/settings.json", `{"sandbox": {"env": {"pass": ["APP_*"], "deny": ["APP_KEY"]}, "secrets": {"TOKEN": {"hosts": ["a.invalid"]}}}}`)
	for name, reason := range map[string]string{
		"EDITOR": "built-in", "APP_MODE": "APP_* is passed in", "APP_KEY": "APP_KEY is denied", "AWS_PROFILE": "--env AWS_PROFILE", "TOKEN": "stand-in",
	} {
		w.Vars = []string{"TOKEN=" + value, name + "=" + value}
		why, inside := w.Run("why", "env", name), w.Run("run", "--", "printenv", name)
		if (why.Code == 0) != (inside.Stdout == value+"\n") || !strings.Contains(why.Stdout, reason) || strings.Contains(why.Stdout, value) {
			t.Errorf("%s: why says %+v, and a command %+v", name, why, inside)
		}
	}
}
