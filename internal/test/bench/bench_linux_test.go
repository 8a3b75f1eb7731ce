package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
)

func TestEveryWorkRunsAtItsSmallestSize(t *testing.T) {
	agents.Tool(t, "codex")
	tools := filepath.Join(agents.Tool(t, "srt"), "../../..")
	var stdout, stderr strings.Builder
	err := isolate(t.Context(), []string{"-usher", kit.Binary(t), "-tools", tools, "-quick", "-usual"}, &stdout, &stderr)
	out := stdout.String()
	if rows := strings.Count(out, "| met |") + strings.Count(out, "| **missed** |"); err != nil || rows < len(works) || strings.Contains(out, "**failed**") {
		t.Fatalf("%v\n%s%s", err, out, &stderr)
	}
}

func TestContenderThatDoesNotConfineIsRefused(t *testing.T) {
	err := withWorld(options{}, t.TempDir(), func(w *world) error { return w.checkConfining(prefix{"env"}) })
	if err == nil || !strings.Contains(err.Error(), "env is not confining") {
		t.Fatalf("got %v", err)
	}
}

func TestTablesSayWhatWasMissed(t *testing.T) {
	const ms = time.Millisecond
	fast, slow := compare("fast", 4*ms, "base", 2*ms, 2), compare("slow", 50*ms, "base", 2*ms, 2)
	before := cost{4 * ms, megabyte}
	got := report{
		usual:  []row{fast, slow, {work: "broken", failed: true}},
		larger: []growth{{slow.costing(40*ms, 2*megabyte), before}, {fast.costing(4*ms, 12*megabyte), before}},
	}.String()
	for _, want := range []string{
		"| fast | 4.00 ms | base, 2.00 ms | 2.00× | at most 2× | met |",
		"| 25.00× | at most 2× | **missed** |",
		"| broken | - | - | - | - | **failed** |",
		"| 10.00× | 2.00× | met |",
		"| 1.00× | 12.00× | **missed** |",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
