package main

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

func goBuild(w *world, packages int) ([]row, error) { return w.compareBuilds(packages, 1.05) }

// compareBuilds times a build that checks every package against the cache and
// links the program again, and then one with no cache.
func (w *world) compareBuilds(packages int, most float64) ([]row, error) {
	goRoot, err := finish(exec.CommandContext(w.ctx, "go", "env", "GOROOT"))
	if err != nil {
		return nil, err
	}
	if err := w.writeProgram(packages); err != nil {
		return nil, err
	}
	w.addToPath(filepath.Join(goRoot, "bin"))
	// One cache serves both sides, so that it is filled only once.
	w.env = append(w.env, "GOCACHE="+filepath.Join(w.workspace, ".cache"), "CGO_ENABLED=0", "GOTOOLCHAIN=local")
	target := "-o program ."
	if w.quick {
		target = "./lib/..." // spares compiling the standard library
	}
	build := func(p prefix) contender { return w.script(p, "rm -f program", "go build "+target) }
	var t []samples
	used, err := w.inSandbox([]string{"--env", "GOCACHE"}, func(inside prefix) (err error) {
		if err = w.checkConfining(inside); err == nil {
			t, err = race(w.rounds(50), build(inside), build(nil))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r := compare("A warm Go build of "+count(packages, "package")+", launch aside", t[0].median(), "outside", t[1].median(), most)
	cold, err := w.compareJobs(job{"The same, cold", []string{"--env", "GOCACHE"}, "rm -rf .cache", "go build " + target, 3, most})
	return append([]row{r.costing(t[0].median(), used)}, cold...), err
}

func (w *world) writeProgram(packages int) error {
	const filesPerPackage = 10
	var imports, calls strings.Builder
	for p := range packages {
		fmt.Fprintf(&imports, "import \"program/lib/p%d\"\n", p)
		for f := range filesPerPackage {
			fmt.Fprintf(&calls, "fmt.Println(p%d.F%d)\n", p, f)
			source := fmt.Sprintf("package p%d\nfunc F%d(n int) int { return n * %[2]d }\n", p, f)
			if err := writeFile(filepath.Join(w.workspace, fmt.Sprintf("lib/p%d/f%d.go", p, f)), source); err != nil {
				return err
			}
		}
	}
	return errors.Join(
		writeFile(filepath.Join(w.workspace, "go.mod"), "module program\ngo 1.21\n"),
		writeFile(filepath.Join(w.workspace, "main.go"), "package main\nimport \"fmt\"\n"+imports.String()+"func main() {\n"+calls.String()+"}\n"),
	)
}
