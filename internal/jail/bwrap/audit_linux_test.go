package bwrap

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/test/kit"
)

// A wrapper around bubblewrap builds something other than what was asked.
func TestAJailThatDiffersFromItsPlanIsRefused(t *testing.T) {
	for name, c := range map[string]struct{ edit, want string }{
		"as planned":         {"", ""},
		"writable":           {`s|--ro-bind\x00WORK/kept|--bind\x00WORK/kept|`, "kept is writable"},
		"from another place": {`s|--ro-bind\x00WORK/kept|--ro-bind\x00OUT|`, "kept is not mounted as planned"},
		"with no cover":      {`s|--\(tmpfs\x00WORK/a/vault\)|--dir\x00WORK/a/vault|; s|--remount-ro\x00WORK/a/vault\x00||`, "vault is not mounted as planned"},
		"with one more":      {`s|--remount-ro|--bind\x00OUT\x00/extra\x00&|`, "/extra is not in the plan"},
		"with no pin":        {`s|--tmpfs\x00/dev/.usher/stage/0/a\x00||`, "a is not kept from being renamed"},
		"that fails":         {`s|--ro-bind\x00WORK/kept|--ro-bind\x00OUT/missing|`, "bubblewrap could not build the jail"},
	} {
		t.Run(name, func(t *testing.T) {
			w := kit.NewWorld(t, kit.Self())
			j, err := Backend{Env: w.Env()}.Spawn()
			if err != nil {
				kit.Unavailable(t, err.Error())
			}
			defer j.Close()
			s := j.(*generations)
			edit := strings.NewReplacer("WORK", w.Workspace, "OUT", w.Outside).Replace(c.edit)
			wrapper := "#!/bin/sh\nPATH=/usr/bin:/bin\nsed '" + edit + "' <&5 >$0.args && exec " + s.program + " \"$@\" 5<$0.args\n"
			if s.program = w.Write("wrapper", wrapper); os.Chmod(s.program, 0o755) != nil {
				t.Fatal("cannot make the wrapper")
			}
			s.self = kit.Binary(t)
			kept := w.Mkdir("kept")
			plan := jail.Plan{Workspace: w.Workspace, Pins: []string{w.Mkdir("a")}, Mounts: slices.Concat(bare().Mounts, []jail.Mount{
				{Path: w.Workspace, Kind: jail.Writable, Source: w.Workspace},
				{Path: w.Mkdir("a/vault"), Kind: jail.Empty},
				{Path: kept, Kind: jail.ReadOnly, Source: kept},
			})}
			if err = j.Apply(plan); c.want == "" && err != nil || c.want != "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Fatalf("want %q, got %v", c.want, err)
			}
			if p, err := j.Start(jail.Spec{Argv: []string{jail.SelfPath, "version"}, Dir: "/"}); (err == nil) != (c.want == "") {
				t.Errorf("starting a command gave %v, %v", p, err)
			}
		})
	}
}
