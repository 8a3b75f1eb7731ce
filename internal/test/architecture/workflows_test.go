package architecture

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type workflow struct {
	On   struct{ Schedule []struct{ Cron string } }
	Jobs map[string]struct {
		Steps []struct {
			Uses, Run string
			With      map[string]string
		}
	}
}

func readWorkflows(t *testing.T) map[string]workflow {
	files, _ := filepath.Glob("../../../.github/workflows/*.y*ml")
	if len(files) == 0 {
		t.Fatal("there are no workflows")
	}
	all := make(map[string]workflow)
	for _, file := range files {
		var w workflow
		text, err := os.ReadFile(file)
		if err == nil {
			err = yaml.Unmarshal(text, &w)
		}
		if err != nil {
			t.Fatal(err)
		}
		all[filepath.Base(file)] = w
	}
	return all
}

// go.mod names the oldest Go that works, which lacks every later security fix.
func TestEveryJobBuildsWithTheNewestPatchOfGo(t *testing.T) {
	module, err := os.ReadFile("../../../go.mod")
	if err != nil {
		t.Fatal(err)
	}
	want := string(regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindSubmatch(module)[1]) + ".x"
	for file, w := range readWorkflows(t) {
		for name, job := range w.Jobs {
			newest := false
			for _, step := range job.Steps {
				if strings.HasPrefix(step.Uses, "actions/setup-go@") {
					newest = step.With["go-version"] == want && step.With["check-latest"] == "true"
				}
			}
			if !newest {
				t.Errorf("%s: job %s needs setup-go with go-version: %s and check-latest: true", file, name, want)
			}
		}
	}
}

func TestFuzzingAndGovulncheckAreScheduled(t *testing.T) {
	var scheduled strings.Builder
	for _, w := range readWorkflows(t) {
		for _, job := range w.Jobs {
			for _, step := range job.Steps {
				if len(w.On.Schedule) > 0 {
					scheduled.WriteString(step.Run + "\n")
				}
			}
		}
	}
	for _, command := range []string{"scripts/fuzz ", "govulncheck ./..."} {
		if !strings.Contains(scheduled.String(), command) {
			t.Errorf("no schedule runs %q", command)
		}
	}
}
