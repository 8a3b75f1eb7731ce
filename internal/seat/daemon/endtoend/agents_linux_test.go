package endtoend

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/instance"
	"github.com/usher/usher/internal/test/kit/model"
	"github.com/usher/usher/internal/test/kit/seats"
)

const modelKey = "made-up-model-key-0123456789"

func forEachAgent(t *testing.T, test func(t *testing.T, adapter string, m *seats.Machine, api *model.Server)) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	for _, adapter := range agents.Names() {
		t.Run(adapter, func(t *testing.T) {
			t.Parallel()
			m, api := seats.New(t, kit.Ordinary(), instance.New), model.Start(t)
			m.Vars = slices.Concat(m.Vars, []string{agents.Path()}, api.Env(modelKey))
			test(t, adapter, m, api)
		})
	}
}

// holders returns the files and processes that hold a secret, other than the
// daemon and the seat's record.
func holders(m *seats.Machine, secret string) []string {
	found := slices.DeleteFunc(processes(m), func(p string) bool { return !strings.Contains(p, secret) || strings.Contains(p, " daemon run ") })
	_ = filepath.WalkDir(m.Root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && path != m.Path("tokens/alpha.json") && strings.Contains(m.Read(path), secret) {
			found = append(found, path)
		}
		return nil
	})
	if strings.Contains(m.Log.String(), secret) {
		found = append(found, "the log")
	}
	return found
}

func TestARowWithNoEnvironmentGivesASeatThatPostsByToolAndHasNoShell(t *testing.T) {
	forEachAgent(t, func(t *testing.T, adapter string, m *seats.Machine, api *model.Server) {
		m.Server.Assign("alpha", fmt.Sprintf(`{"runtime":{"adapter":%q}}`, adapter))
		seen := make(chan []string, 1)
		api.Add(
			model.Tool("commonly_post_message", fmt.Sprintf(`{"podId":%q,"content":"posted by tool"}`, m.Server.Pod)),
			model.Text("I have posted.").After(func() {
				if len(processes(m)) < 2 {
					t.Error("the agent's processes cannot be seen")
				}
				seen <- append(holders(m, m.Server.Agent("alpha").Token), holders(m, modelKey)...)
			}),
			model.Text("second answer"),
		)
		startDaemon(m)
		if got := m.Ask("alpha", "first question"); got != "posted by tool" {
			t.Fatalf("the first mention got %q", got)
		}
		if got := m.Ask("alpha", "second question"); got != "second answer" {
			t.Fatalf("the second mention got %q", got)
		}
		wantText(t, strings.Join(api.Last().Prompts, "\n"), "first question", "second question")
		token := m.Server.Agent("alpha").Token
		for _, request := range api.Requests() {
			if request.OffersShell() || strings.Contains(request.Body, token) || request.Key() != modelKey {
				t.Errorf("offered %q with the key %q", request.Tools, request.Key())
			}
		}
		if found := append(<-seen, holders(m, token)...); len(found) > 0 {
			t.Errorf("a secret is in %q", found)
		}
	})
}

func TestADeclaredWorkspaceSeatUsesItsShellInsideTheJail(t *testing.T) {
	forEachAgent(t, func(t *testing.T, adapter string, m *seats.Machine, api *model.Server) {
		m.Server.Assign("alpha", fmt.Sprintf(`{"runtime":{"adapter":%q},"environment":{"sandbox":{"mode":"workspace"}}}`, adapter))
		api.Add(
			model.Shell(fmt.Sprintf("echo made > inside; echo made > %s/outside; cat %s /proc/*/environ /proc/*/cmdline > found", m.Outside, m.Path("tokens/alpha.json"))),
			model.Text("done"),
		)
		startDaemon(m)
		if got := m.Ask("alpha", "go"); !strings.HasPrefix(got, "done\nThe seat needs write") || m.Read(m.Path("workspaces/alpha/inside")) != "made\n" || m.Exists(m.Outside, "outside") {
			t.Errorf("answer %q, results %q", got, api.Last().Results)
		}
		found := m.Read(m.Path("workspaces/alpha/found"))
		if !strings.Contains(found, "USHER_SANDBOX") || strings.Contains(found, m.Server.Agent("alpha").Token) || strings.Contains(found, modelKey) {
			t.Errorf("the shell found %q", found)
		}
	})
}
