package paths_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/test/kit"
)

func TestLinksAreFollowedAsTheKernelDoes(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write("a/b/f", "")
	w.Symlink("a/b", "deep")
	w.Symlink("..", "a/up")
	w.Symlink(w.Workspace+"/deep/../b", "a/b/round")
	w.Symlink("loop", "loop")
	w.Symlink("nowhere", "dangling")
	names := rapid.SampledFrom([]string{"a", "b", "f", "deep", "up", "round", "loop", "dangling"})
	files := paths.New()
	rapid.Check(t, func(t *rapid.T) {
		at := filepath.Join(append([]string{w.Workspace}, rapid.SliceOfN(names, 1, 6).Draw(t, "path")...)...)
		want, err := filepath.EvalSymlinks(at)
		if got := files.Find(at); (got.Info != nil) != (err == nil) || err == nil && got.Path != want {
			t.Fatalf("%s leads to %+v, want %q (%v)", at, got, want, err)
		}
	})
}

func TestPatternsMatchWhatExists(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Workspace = w.Mkdir("odd [name]")
	for _, file := range []string{".env", "a/.env", "a/b/k.pem", "a/b/demo.pem", "a/vault/k.pem", "svc/x/prod.env", "svc/x/y/prod.env"} {
		w.Write(file, "")
	}
	base := strings.NewReplacer("[", `\[`, "]", `\]`).Replace(w.Workspace) + "/"
	for pattern, want := range map[string][]string{
		"**/.env":        {".env", "a/.env"},
		"**/*.pem":       {"a/b/k.pem", "a/vault/k.pem"},
		"**/vault/**":    {"a/vault"},
		"svc/*/prod.env": {"svc/x/prod.env"},
		"missing/*":      nil,
	} {
		rule := policy.Rule{Kind: policy.Hide, Target: base + pattern, Glob: true, Except: []string{base + "**/demo.pem"}}
		layers, err := paths.New().Layers([]policy.Layer{{Rules: []policy.Rule{rule}}}, nil)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, match := range layers[0].Rules[0].Matches {
			got = append(got, strings.TrimPrefix(match, w.Workspace+"/"))
		}
		if !slices.Equal(got, want) || layers[0].Rules[0].Status != policy.Watched {
			t.Errorf("%s matches %q, want %q", pattern, got, want)
		}
	}
}

func TestAGrantingPatternSkipsLinksThatASandboxCouldHaveWritten(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	own := w.Mkdir("logs/a/out")
	w.Symlink(w.Outside, "logs/b/out")
	rule := policy.Rule{Kind: policy.Write, Target: w.Workspace + "/logs/*/out", Glob: true}
	for _, c := range []struct{ roots, want []string }{{[]string{w.Workspace}, []string{own}}, {nil, []string{own, w.Outside}}} {
		layers, err := paths.New().Layers([]policy.Layer{{Origin: policy.User, Rules: []policy.Rule{rule}}}, c.roots)
		if err != nil || !slices.Equal(layers[0].Rules[0].Matches, c.want) {
			t.Errorf("with roots %q: %+v, %v", c.roots, layers, err)
		}
	}
}

func TestADenyThatCannotHoldIsNeverDroppedInSilence(t *testing.T) {
	layers, err := paths.New().Layers([]policy.Layer{{Origin: policy.User, Rules: []policy.Rule{
		{Kind: policy.Hide, Target: "/**/*.p12", Glob: true},
		{Kind: policy.Hide, Target: os.DevNull},
	}}}, nil)
	if err != nil || len(layers[0].Notes) != 2 || slices.ContainsFunc(layers[0].Rules, policy.Rule.Active) {
		t.Errorf("%+v, %v", layers, err)
	}
}

func TestAPatternThatCannotBeWalkedIsRefused(t *testing.T) {
	rule := policy.Rule{Kind: policy.Hide, Target: t.TempDir() + "/**/{.env,config/keys.yml}", Glob: true}
	if _, err := paths.New().Layers([]policy.Layer{{Rules: []policy.Rule{rule}}}, nil); err == nil || !strings.Contains(err.Error(), "list each form") {
		t.Errorf("got %v", err)
	}
}

func TestManyPatternsShareOneScan(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	var rules []policy.Rule
	for i := range 2300 { // each with a scan of its own, they would pass the limit on files
		w.Write(fmt.Sprint("sub/key.", i), "")
		rules = append(rules, policy.Rule{Kind: policy.Hide, Target: fmt.Sprint(w.Workspace, "/**/key.", i), Glob: true})
	}
	layers, err := paths.New().Layers([]policy.Layer{{Rules: rules}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	for i, r := range layers[0].Rules {
		if !slices.Equal(r.Matches, []string{fmt.Sprint(w.Workspace, "/sub/key.", i)}) {
			t.Fatalf("%s matches %q", r.Target, r.Matches)
		}
	}
}
