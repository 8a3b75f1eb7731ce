package jail_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/jail/bwrap"
	"github.com/usher/usher/internal/jail/native"
	"github.com/usher/usher/internal/test/kit"
)

func grant(at string, kind jail.MountKind) jail.Mount {
	return jail.Mount{Path: at, Kind: kind, Source: at}
}

// planOf returns a plan in which programs and the tests' worlds can be read.
func planOf(mounts ...jail.Mount) jail.Plan {
	plan := jail.Plan{Workspace: "/", Mounts: append([]jail.Mount{{Path: "/", Kind: jail.Empty}, grant("/var", jail.ReadOnly)}, mounts...)}
	for _, dir := range []string{"/bin", "/lib", "/lib64", "/usr"} {
		if target, err := os.Readlink(dir); err == nil {
			plan.Links = append(plan.Links, jail.Link{Path: dir, Target: target})
		} else if !os.IsNotExist(err) {
			plan.Mounts = append(plan.Mounts, grant(dir, jail.ReadOnly))
		}
	}
	slices.SortFunc(plan.Mounts, func(a, b jail.Mount) int { return strings.Compare(a.Path, b.Path) })
	return plan
}

func launch(t testing.TB, b backend.Backend, plan jail.Plan) backend.Jail {
	j, err := b.Spawn()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	if err := j.Apply(plan); err != nil {
		t.Fatal(err)
	}
	return j
}

func succeeds(t *testing.T, j backend.Jail, script string) bool {
	p, err := j.Start(jail.Spec{Argv: []string{"/bin/sh", "-c", script}, Dir: "/"})
	if err != nil {
		t.Fatal(err)
	}
	status, err := p.Wait()
	return status == 0 && err == nil
}

func TestARevokeSucceedsWithAPlanThatIsOutOfDate(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"native", "bwrap"} {
		w := kit.NewWorld(t, kit.Self())
		rest := []jail.Mount{grant(w.Workspace, jail.Writable), grant(w.Mkdir("a/gone"), jail.ReadOnly)}
		for _, file := range []string{w.Outside + "/gone", w.Outside + "/changed"} {
			rest = append(rest, jail.Mount{Path: w.Write(file, ""), Kind: jail.Empty, File: true})
		}
		before, after := planOf(append(rest, grant(w.Outside, jail.Writable))...), planOf(rest...)
		before.Pins, after.Pins = []string{w.Workspace + "/a"}, []string{w.Workspace + "/a"}
		var b backend.Backend = native.Backend{}
		if name == "bwrap" {
			b = bwrap.Backend{Env: w.Env()}
		}
		j := launch(t, b, before)
		granted := succeeds(t, j, ": > "+w.Outside+"/f")
		for _, at := range []string{w.Workspace + "/a", w.Outside + "/gone", w.Outside + "/changed"} {
			os.RemoveAll(at)
		}
		secret := w.Write(w.Outside+"/changed/secret", "x")
		if err := j.Apply(after); err != nil || !granted || succeeds(t, j, ": > "+w.Outside+"/f") || succeeds(t, j, ": < "+secret) {
			t.Errorf("%s: writable before: %v; the revoke gave %v, or did not hold", name, granted, err)
		}
	}
}

func TestAtItsLimitAJailRefusesGrantsAndNotRevokes(t *testing.T) {
	t.Parallel()
	w := kit.NewWorld(t, kit.Self())
	first := grant(w.Workspace, jail.Writable)
	j := launch(t, native.Backend{}, planOf(first))
	for i := range 200 {
		dir := w.Mkdir(w.Outside, fmt.Sprint(i))
		if err := j.Apply(planOf(first, grant(dir, jail.Writable))); err != nil {
			if !strings.Contains(err.Error(), "open for writing") || j.Apply(planOf()) != nil || succeeds(t, j, ": > "+w.Workspace+"/f") {
				t.Errorf("the refusal was %q, or the revoke after it failed", err)
			}
			return
		}
		if !succeeds(t, j, "exec 5> "+dir+"/held; /bin/sleep 600 &") {
			t.Fatal("the grant is not in force")
		}
		if err := j.Apply(planOf(first)); err != nil {
			t.Fatal(err)
		}
	}
	t.Error("there is no limit")
}
