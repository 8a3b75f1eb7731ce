// Package architecture holds the tests that keep sandbox the only door.
package architecture

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

const internal = "github.com/usher/usher/internal/"

// layers lists the folders of internal, lowest first. Imports never run upward.
var layers = []string{"sys", "policy", "protocol", "agent", "egress", "jail", "hub", "sandbox", "mcpgateway", "frontend", "seat", "cli", "test"}

// sources parses every file that is not a test, for every system.
var sources = sync.OnceValues(func() (map[string]*ast.File, error) {
	files := make(map[string]*ast.File)
	err := filepath.WalkDir("../..", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") || strings.Contains(path, "testdata") {
			return err
		}
		files[strings.TrimPrefix(path, "../../")], err = parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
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

// eachImport visits every import of one of our packages.
func eachImport(t *testing.T, visit func(from, to, imported, path string)) {
	eachSource(t, func(top, path string, file *ast.File) {
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			if rest, ours := strings.CutPrefix(imported, internal); ours {
				to, _, _ := strings.Cut(rest, "/")
				visit(top, to, rest, path)
			}
		}
	})
}

// jail/platform only examines the machine, which doctor does too. With jail/bpf,
// tests imitate a container.
func TestOnlySandboxReachesTheJailAndTheProxy(t *testing.T) {
	eachImport(t, func(from, to, imported, path string) {
		if (to == "jail" || to == "egress") && from != to && from != "sandbox" && imported != "jail/platform" && (from != "test" || imported != "jail/bpf") {
			t.Errorf("%s imports %s; go through sandbox", path, imported)
		}
	})
}

func TestImportsRunDownward(t *testing.T) {
	eachSource(t, func(top, path string, _ *ast.File) {
		if !slices.Contains(layers, top) {
			t.Errorf("%s: put it in one of %v", path, layers)
		}
	})
	eachImport(t, func(from, to, imported, path string) {
		if slices.Index(layers, to) > slices.Index(layers, from) {
			t.Errorf("%s imports %s, which is above it", path, imported)
		}
	})
}

func TestPolicyIsPureAtItsTop(t *testing.T) {
	eachImport(t, func(_, _, imported, path string) {
		if filepath.Dir(path) == "policy" && imported != "sys/printable" {
			t.Errorf("%s imports %s", path, imported)
		}
	})
}

func TestTheHubSharesOnlyWireTypesAndEnvironments(t *testing.T) {
	eachImport(t, func(from, to, imported, path string) {
		if from == "hub" && to != "hub" && to != "sys" && to != "protocol" {
			t.Errorf("%s imports %s", path, imported)
		}
	})
}

func TestNoSourceFilePassesFiveHundredLines(t *testing.T) {
	eachSource(t, func(_, path string, _ *ast.File) {
		if text, err := os.ReadFile("../../" + path); err != nil || bytes.Count(text, []byte("\n")) > 500 {
			t.Errorf("%s does more than one job; split it (%v)", path, err)
		}
	})
}

func TestNothingAboveSandboxStartsAProcessForAnAgent(t *testing.T) {
	starters := []string{"StartProcess", "ForkExec", "Exec", "CommandTransport"}
	eachSource(t, func(top, path string, file *ast.File) {
		if !slices.Contains([]string{"frontend", "seat", "mcpgateway"}, top) && !strings.HasPrefix(path, "sandbox/filetool/") {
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
