// Package architecture holds the tests that keep sandbox the only door.
package architecture

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const internal = "github.com/usher/usher/internal/"

// floors places each top-level package. Imports never run upward.
var floors = map[string]int{
	"dirs": 0, "reexec": 0, "version": 0, "wire": 0, "jsonfile": 0, "terminal": 0, "backoff": 0, "sigaction": 0, "platform": 0, "statefile": 0, "panics": 0, "printable": 0,
	"atomicfile": 0, "tail": 0, "rawjson": 0,
	"policy": 1, "commonly": 1, "survey": 1, "locate": 1,
	"login": 2, "jail": 2, "egress": 2, "settings": 2, "agent": 2, "environment": 2, "defaults": 2, "gitdir": 2, "toolchain": 2,
	"sandbox": 3, "hub": 3,
	"gateway": 4, "filetool": 4,
	"host": 5, "seat": 5,
	"daemon": 6,
	"verify": 7, "doctor": 7, "up": 7,
	"cli":     8,
	"testkit": 9, "conformance": 9, "bench": 9, "e2e": 9,
}

// sources parses every file that is not a test, for every system.
var sources = sync.OnceValues(func() (map[string]*ast.File, error) {
	files := make(map[string]*ast.File)
	err := filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
			return err
		}
		files[strings.TrimPrefix(path, "../")], err = parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		return err
	})
	return files, err
})

func eachSource(t *testing.T, visit func(top, path string, file *ast.File)) {
	files, err := sources()
	if err != nil || len(files) == 0 {
		t.Fatalf("read %d files: %v", len(files), err)
	}
	for path, file := range files {
		top, _, _ := strings.Cut(path, "/")
		visit(top, path, file)
	}
}

func eachImport(t *testing.T, visit func(from, to, path string)) {
	eachSource(t, func(top, path string, file *ast.File) {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if rest, ours := strings.CutPrefix(imported, internal); ours {
				if to, _, _ := strings.Cut(rest, "/"); to != top {
					visit(top, to, path)
				}
			}
		}
	})
}

func TestOnlySandboxReachesTheJailAndTheProxy(t *testing.T) {
	eachImport(t, func(from, to, path string) {
		if (to == "jail" || to == "egress") && from != "sandbox" {
			t.Errorf("%s imports %s; go through sandbox", path, to)
		}
	})
}

func TestImportsRunDownward(t *testing.T) {
	eachSource(t, func(top, path string, _ *ast.File) {
		if _, placed := floors[top]; !placed {
			t.Errorf("%s: give package %s a floor", path, top)
		}
	})
	eachImport(t, func(from, to, path string) {
		if floors[to] > floors[from] {
			t.Errorf("%s imports %s, which is above it", path, to)
		}
	})
}

func TestTheHubSharesOnlyWireTypesAndEnvironments(t *testing.T) {
	eachImport(t, func(from, to, path string) {
		if from == "hub" && floors[to] > 0 && to != "commonly" && to != "environment" {
			t.Errorf("%s imports %s", path, to)
		}
	})
}

func TestNothingAboveSandboxStartsAProcessForAnAgent(t *testing.T) {
	starters := []string{"StartProcess", "ForkExec", "Exec", "CommandTransport"}
	eachSource(t, func(top, path string, file *ast.File) {
		if !slices.Contains([]string{"host", "seat", "gateway", "daemon", "filetool"}, top) {
			return
		}
		for _, spec := range file.Imports {
			if spec.Path.Value == `"os/exec"` {
				t.Errorf("%s imports os/exec; start commands through sandbox", path)
			}
		}
		ast.Inspect(file, func(n ast.Node) bool {
			if use, ok := n.(*ast.SelectorExpr); ok && slices.Contains(starters, use.Sel.Name) {
				t.Errorf("%s uses %s; start commands through sandbox", path, use.Sel.Name)
			}
			return true
		})
	})
}

// Go initialises packages in the order of their names, once their imports are
// ready. Any of these would put most of the binary before a jail's start.
func TestAJailStartsBeforeTheRestOfTheBinary(t *testing.T) {
	for name, late := range map[string][]string{
		"jail/native/first": {"unicode", "reflect"},
		"jail/native/pid1":  {"net", "net/netip", "os/exec", "path/filepath"},
	} {
		list := exec.Command("go", "list", "-deps", internal+name)
		list.Env = append(list.Environ(), "GOOS=linux")
		out, err := list.Output()
		if err != nil {
			t.Fatal(err)
		}
		for _, dep := range strings.Fields(string(out)) {
			if slices.Contains(late, dep) {
				t.Errorf("%s depends on %s", name, dep)
			}
		}
	}
}
