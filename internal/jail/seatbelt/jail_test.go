package seatbelt

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/test/kit"
)

// spawn returns a jail whose sandbox-exec is a script, and a plan for it. The
// script finds the profile in $2, and the command from $4.
func spawn(t *testing.T, script string) (*kit.World, *profiled, jail.Plan) {
	w := kit.NewWorld(t, kit.Self())
	program := w.Write("sandbox-exec", "#!/bin/sh\n"+script+"\n")
	if err := os.Chmod(program, 0o755); err != nil {
		t.Fatal(err)
	}
	j, err := Backend{Env: w.Env(), Program: program}.Spawn()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close() })
	docs := w.Mkdir(w.Home, "docs")
	return w, j.(*profiled), jail.Plan{Workspace: w.Workspace, Mounts: []jail.Mount{
		{Path: "/", Kind: jail.Empty},
		{Path: w.Home, Kind: jail.Home, Source: w.Outside},
		{Path: docs, Kind: jail.ReadOnly, Source: docs},
		{Path: "/z", Kind: jail.Temp},
	}}
}

func TestALaunchIsRefusedUnlessTheProbeFindsItselfConfined(t *testing.T) {
	for script, want := range map[string]string{
		`shift 3; exec "$@"`:                        "write outside: yes, connect to an open port: yes, connect to another: yes",
		`echo "sandbox_apply: denied" >&2; exit 71`: "sandbox_apply: denied",
		`exit 0`: "did not hold",
	} {
		_, j, plan := spawn(t, script)
		if err := j.Apply(plan); !errors.As(err, new(*jail.UnavailableError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", script, err)
		}
		if _, err := os.Stat(j.file()); err == nil {
			t.Errorf("%s: a profile is left to start commands with", script)
		}
	}
}

func TestEachCommandGetsTheProfileAsItStands(t *testing.T) {
	w, j, plan := spawn(t, `case $5 in __*) echo "`+confined+`" ;; *) /usr/bin/grep -F "$5" "$2" ;; esac`)
	holds := func(text string) bool {
		said, err := j.output("/bin/echo", text)
		if err != nil {
			t.Fatal(err)
		}
		return said != ""
	}
	if err := j.Apply(plan); err != nil || holds("localhost") || !holds(w.Home+"/docs") {
		t.Fatalf("after the first plan (%v), the profile is:\n%s", err, w.Read(j.file()))
	}
	if target, _ := os.Readlink(j.Locate(w.Home) + "/docs"); target != w.Home+"/docs" || j.Locate("/z/f") != j.places.Temp()+"/f" {
		t.Errorf("~/docs leads to %q, and the temporary file is at %s", target, j.Locate("/z/f"))
	}
	l, err := j.Listen(0)
	if err != nil {
		t.Fatal(err)
	}
	port := fmt.Sprintf(`"localhost:%d"`, l.Addr().(*net.TCPAddr).Port)
	if open := holds(port); l.Close() != nil || !open || holds(port) {
		t.Errorf("the port was allowed while open: %v; it must be, and not after", open)
	}
	if plan.Mounts = plan.Mounts[:2]; j.Apply(plan) != nil || holds(w.Home+"/docs") {
		t.Error("a revoked directory is still in the profile")
	}
	if j.Close(); w.Exists(j.places.Dir) {
		t.Error("the temporary directory is left")
	}
}

func TestPublishingIsRefusedByName(t *testing.T) {
	for direction, refused := range map[policy.Direction]bool{policy.Publish: true, policy.Forward: false} {
		p, err := policy.Resolve(policy.Frame{Workspace: work, Home: home}, policy.Layer{Rules: []policy.Rule{policy.PortRule(direction, 3000, "the flag")}})
		if err != nil {
			t.Fatal(err)
		}
		if err := (Backend{}).Check(p); (err != nil) != refused || refused && !strings.HasPrefix(err.Error(), "the flag: ") {
			t.Errorf("%s: got %v", direction, err)
		}
	}
}
