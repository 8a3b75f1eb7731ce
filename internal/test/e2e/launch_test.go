//go:build linux

package e2e

import (
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestArgumentsAndInputArriveUnchanged(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		w.equal(w.Must("run", "printf", "[%s]", "x!y", "", "a b", "$Z;'\"", "-c", "--help", "\xff\n"), "[x!y][][a b][$Z;'\"][-c][--help][\xff\n]")
		input := strings.Repeat(rand.Text()+"\x00\r\n\xff", 200_000)
		cmd := w.confined("cat; exit 7")
		cmd.Stdin = strings.NewReader(input)
		if r := w.Finish(cmd); r.Stdout != input || r.Code != 7 {
			t.Errorf("%d of %d bytes, exit %d", len(r.Stdout), len(input), r.Code)
		}
	})
}

func (w world) neverStarted(r kit.Result) {
	w.T.Helper()
	if r.Code != 125 || w.Exists("ran") {
		w.T.Errorf("want a refusal; exit %d, ran %v: %s", r.Code, w.Exists("ran"), r.Stderr)
	}
}

func TestMachineWithoutUserNamespacesOrLandlockRunsNothing(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		// The limit is that of a namespace made for this test, not the machine's.
		r := w.Finish(w.Program(installed(t, "unshare"), "--map-root-user", "sh", "-ec",
			`echo 0 >/proc/sys/user/max_user_namespaces; exec "$@" run -- touch ran`, "sh", kit.Restrict(t), string(kit.NoLandlock), kit.Binary(t)))
		w.neverStarted(r)
		w.contains(r.Stderr, "namespaces", "usher doctor")
	})
}

func TestAProgramThatOnlyItsOwnerMayRunStillConfines(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		program, owner := w.Outside+"/usher", kit.Ordinary() // as with sudo, when the user is root
		w.outside("install -m 700 " + kit.Binary(t) + " " + program)
		must(t, os.Chown(program, owner.UID, owner.GID))
		w.succeed(w.Finish(w.Program(program, "run", "--", "sh", "-c", "touch ran && ! touch ../beside")), program)
	})
}

func TestUsherInsideUsherRefusesAndSaysWhy(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		r := w.Run("run", "--", kit.Binary(t), "run", "--", "touch", "ran")
		w.neverStarted(r)
		w.contains(r.Stderr, "nothing was started")
	})
}
