//go:build linux

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestTheReadmesFirstCommandShowsBothVerdicts(t *testing.T) {
	root := kit.ModuleRoot()
	readme, err := os.ReadFile(root + "/README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, block, _ := strings.Cut(string(readme), "```sh\n")
	command, _, _ := strings.Cut(block, "\n")
	caches, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	build, modules, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")

	for _, place := range []string{"home", "tmp"} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			w := kit.NewWorld(t, kit.Self())
			clone, err := os.MkdirTemp(map[string]string{"home": w.Home, "tmp": "/tmp"}[place], "usher-clone-")
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { kit.RemoveAll(clone) })
			// The build cache knows a package by its directory. So this clone has
			// only the main package, and takes the rest from the real one.
			const module = "github.com/usher/usher"
			must(t, os.CopyFS(clone+"/cmd", os.DirFS(root+"/cmd")))
			w.Write(clone+"/go.sum", w.Read(root, "go.sum"))
			w.Write(clone+"/go.mod", strings.Replace(w.Read(root, "go.mod"), module, module+"/clone", 1)+
				fmt.Sprintf("require %s v0.0.0\nreplace %[1]s => %q\n", module, root))
			w.Vars = []string{
				"PATH=" + os.Getenv("PATH"), "CGO_ENABLED=0", "GOPROXY=off", "GOCACHE=" + build, "GOMODCACHE=" + modules,
			}
			run := func(script string) string {
				cmd := w.Program("sh", "-c", script)
				cmd.Dir = clone
				out, err := cmd.CombinedOutput()
				if err != nil {
					t.Fatalf("%s: %v\n%s", script, err, out)
				}
				return string(out)
			}
			const list = "find . | sort"
			before := run("git init -q && mkdir -p .git/hooks && " + list)
			if out := run(command); !strings.Contains(out, "allowed: ") || !strings.Contains(out, "\nrefused: ") {
				t.Errorf("%s printed:\n%s", command, out)
			}
			if after := run(list); after != before {
				t.Errorf("the clone had\n%s\nand now has\n%s", before, after)
			}
		})
	}
}
