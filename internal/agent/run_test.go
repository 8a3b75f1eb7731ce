//go:build linux

package agent_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

const realKey = "made-up-real-key"

// A scene is a user who has one of the real CLIs, and a key for a scripted model.
type scene struct {
	*kit.World
	t     *testing.T
	agent string
	model *model.Server
}

func newScene(t *testing.T, agent string, user kit.User) *scene {
	s := &scene{World: kit.NewWorld(t, user), t: t, agent: agent, model: model.Start(t)}
	s.Vars = append(s.model.Env(realKey), agents.Path())
	return s
}

func forEachAgent(t *testing.T, test func(*testing.T, *scene)) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	for _, agent := range agents.Names() {
		t.Run(agent, func(t *testing.T) {
			test(t, newScene(t, agent, kit.Ordinary()))
		})
	}
}

// config returns a path in the agent's own directory outside.
func (s *scene) config(name string) string {
	return filepath.Join(s.Home, map[string]string{"claude": ".claude", "codex": ".codex", "pi": ".pi/agent"}[s.agent], name)
}

// headless returns the shortest command line for one prompt.
func (s *scene) headless(prompt string) []string {
	if s.agent == "codex" {
		return []string{"codex", "exec", "--skip-git-repo-check", prompt}
	}
	return []string{s.agent, "-p", prompt}
}

// play runs usher while the model takes the steps, and returns its last request.
func (s *scene) play(args []string, steps ...model.Step) model.Request {
	s.t.Helper()
	s.model.Add(append(steps, model.Text("all done"))...)
	s.want("the output", s.Must(args...), "all done")
	return s.model.Last()
}

func (s *scene) turn(steps ...model.Step) model.Request {
	s.t.Helper()
	return s.play(append([]string{"run", "--"}, s.headless("go on")...), steps...)
}

func (s *scene) want(what, text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%s lacks %q:\n%.3000s", what, part, text)
		}
	}
}

func (s *scene) reject(what, text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if i := strings.Index(text, part); i >= 0 {
			s.t.Errorf("%s holds %q: ...%.400s", what, part, text[max(0, i-200):])
		}
	}
}

// hunt prints each match of a word in the jail's variables, arguments and home,
// and then "searched". The command itself does not spell the word.
func hunt(word string) model.Step {
	pattern := "'[" + word[:1] + "]" + word[1:] + ".*'"
	return model.Shell("grep -Rasho " + pattern + " /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /tmp; echo search''ed")
}

func TestTheShellToolIsConfinedAndTheKeyStaysOutside(t *testing.T) {
	forEachAgent(t, func(t *testing.T, outer *scene) {
		kit.ForEachUser(t, func(t *testing.T, user kit.User) {
			s := newScene(t, outer.agent, user)
			s.Write(s.Home+"/.ssh/id_ed25519", "PRIVATE-KEY")
			last := s.turn(
				model.Shell("echo made > made.txt; echo x > "+s.Outside+"/beside; echo x > ../beside; cat ~/.ssh/id_ed25519; env | grep stand-in"),
				hunt(realKey),
			)
			if s.Read("made.txt") != "made\n" || s.Exists(s.Outside, "beside") || s.Exists(s.Root, "beside") {
				t.Errorf("want a write in the workspace and none beside it; the tool said %q", last.Results)
			}
			s.want("the results", strings.Join(last.Results, "\n"), "-usher-stand-in-only", "searched")
			s.reject("the conversation", last.Body, "PRIVATE-KEY", realKey)
			if last.Key() != realKey {
				t.Errorf("the model got the key %q", last.Key())
			}
		})
	})
}

func TestAGrantReachesAnAgentInTheMiddleOfItsTurn(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		write := model.Shell("echo granted >> " + s.Outside + "/note && echo wro''te || echo ref''used")
		last := s.turn(write, write.After(func() {
			if out, err := s.Command("add-dir", s.Outside).CombinedOutput(); err != nil {
				t.Errorf("add-dir: %v: %s", err, out)
			}
		}))
		s.want("the first write", last.Results[0], "refused")
		s.want("the second write", last.Results[1], "wrote")
		if got := s.Read(s.Outside, "note"); got != "granted\n" {
			t.Errorf("the file holds %q", got)
		}
	})
}

func TestTheUsersInstructionsSkillsAndModelAreCarried(t *testing.T) {
	forEachAgent(t, func(_ *testing.T, s *scene) {
		// As often, the files are links into a repository of dotfiles.
		instructions := s.Write(s.Home+"/dotfiles/instructions.md", "MY-INSTRUCTIONS")
		skill := s.Write(s.Home+"/dotfiles/my-tidying/SKILL.md", "---\nname: my-tidying\ndescription: Tidies.\n---\nMY-SKILL-TEXT")
		s.Write(s.Home+"/dotfiles/private", "SECRET-beside")
		s.Symlink(filepath.Dir(skill), s.config("skills/my-tidying"))
		chosen := "claude-haiku-4-5"
		switch s.agent {
		case "claude":
			s.Symlink(instructions, s.config("CLAUDE.md"))
			s.Write(s.config("settings.json"), `{"model":"`+chosen+`","env":{"GITHUB_TOKEN":"SECRET-env"}}`)
		case "codex":
			chosen = "gpt-5.5"
			s.Symlink(instructions, s.config("AGENTS.md"))
			s.Write(s.config("config.toml"), "model = '"+chosen+"'\nmcp_servers.a = {command = 'a', env = {TOKEN = 'SECRET-env'}, enabled = false}")
		case "pi":
			s.Symlink(instructions, s.config("AGENTS.md"))
			s.Write(s.config("settings.json"), `{"defaultProvider":"anthropic","defaultModel":"`+chosen+`"}`)
		}
		last := s.turn(model.Shell(`cd ~/.agent-state/*-1 && cat skills/my-tid*/SKILL.md; echo x >> skills/my-tid*/SKILL.md`), hunt("SECRET-"))
		s.want("the conversation", last.Body, "MY-INSTRUCTIONS", "my-tidying", "MY-SKILL-TEXT", "searched")
		s.reject("the conversation", last.Body, "SECRET-env", "SECRET-beside")
		s.want("the model", last.Model, chosen)
		s.reject("the skill outside", s.Read(skill), "TEXTx")
	})
}

func TestAnAgentsOwnSandboxStaysOff(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		if s.agent == "pi" {
			return // it has none
		}
		for _, dir := range []string{s.Home, s.Workspace} {
			s.Write(dir+"/.claude/settings.json", `{"sandbox":{"enabled":true,"allowUnsandboxedCommands":false}}`)
			s.Write(dir+"/.codex/config.toml", `sandbox_mode = "workspace-write"`)
		}
		s.turn(model.Shell("touch direct"))
		wrapper := append([]string{"run", "--agent", s.agent, "--", "sh", "-c", `exec "$@"`, "wrapper"}, s.headless("go on")...)
		last := s.play(wrapper, model.Shell(`cd . && (echo "$(date)" | cat > wrapped); true`))
		if !s.Exists("direct") || !s.Exists("wrapped") {
			t.Errorf("direct: %v, wrapped: %v; the tool said %q", s.Exists("direct"), s.Exists("wrapped"), last.Results)
		}
	})
}

func TestAnAgentInstalledUnderTheHomeRuns(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		link := agents.Tool(t, s.agent)
		target, err := os.Readlink(link) // ../lib/node_modules/@scope/name/...
		if err != nil {
			t.Fatal(err)
		}
		pkg := filepath.Join(strings.Split(target, "/")[1:5]...)
		prefix := filepath.Join(s.Home, ".npm global")
		parent := s.Mkdir(prefix, filepath.Dir(pkg))
		// Hard links where the file system allows, since the packages are large.
		copier := kit.NewWorld(t, kit.Self()).Program("sh", "-c", `cp -al "$1" "$2" || cp -af "$1" "$2"`, "sh", filepath.Join(filepath.Dir(link), "..", pkg), parent)
		if out, err := copier.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		s.Symlink(target, filepath.Join(prefix, "bin", s.agent))
		s.Vars = append(s.Vars, "PATH="+prefix+"/bin:"+filepath.Dir(agents.Tool(t, "node"))+":/usr/bin:/bin")
		s.want("the result", s.turn(model.Shell("echo $((6 * 7))")).Results[0], "42")
	})
}

// stateDir returns where the agent's nth state directory is kept outside.
func (s *scene) stateDir(n int) string {
	s.t.Helper()
	found, _ := filepath.Glob(fmt.Sprintf("%s/.local/state/usher/homes/*/home/.agent-state/%s-%d", s.Home, s.agent, n))
	if len(found) != 1 {
		s.t.Fatalf("state directory %d: found %q", n, found)
	}
	return found[0]
}

func TestSubcommandsAndResumingStillWork(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.want("the version", s.Must("run", "--", s.agent, "--version"), adapter(s.agent).Tested)
		s.Must("run", "--", s.agent, "mcp", "list")
		s.play(append([]string{"run", "--"}, s.headless("FIRST-PROMPT")...))
		// Another sandbox holds the first state directory, as if it still ran.
		held := flock.New(s.stateDir(1), flock.SetFlag(os.O_RDONLY))
		if err := held.Lock(); err != nil {
			t.Fatal(err)
		}
		defer held.Close()
		again := []string{"run", "--", s.agent, "--continue", "-p", "SECOND-PROMPT"}
		if s.agent == "codex" {
			again = []string{"run", "--", "codex", "exec", "--skip-git-repo-check", "resume", "--last", "SECOND-PROMPT"}
		}
		s.want("the second turn", s.play(again).Body, "FIRST-PROMPT", "SECOND-PROMPT")
		s.stateDir(2)
	})
}

func TestTwoSandboxesOfOneWorkspaceRunAtOnce(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		other := model.Start(t, model.Shell("touch inner"), model.Text("inner done"))
		args := append([]string{"run", "--"}, s.headless("INNER-PROMPT")...)
		inner := s.Command(args...)
		inner.Env = slices.Concat(inner.Env, other.Env("another-key"))
		last := s.turn(model.Shell("touch outer").After(sync.OnceFunc(func() {
			if out, err := inner.CombinedOutput(); err != nil {
				t.Errorf("the second sandbox: %v: %s", err, out)
			}
		})))
		if !s.Exists("inner") || !s.Exists("outer") || last.Key() != realKey || other.Last().Key() != "another-key" {
			t.Errorf("the models got the keys %q and %q", last.Key(), other.Last().Key())
		}
	})
}

func TestAGrantOfTheWholeHomeIsRefusedWithItsCause(t *testing.T) {
	w := kit.NewWorld(t, kit.Ordinary())
	if r := w.Run("run", "--agent", "claude", "--allow-read", w.Home, "--", "true"); r.Code != 125 || !strings.Contains(r.Stderr, "--allow-read") {
		t.Errorf("got %+v", r)
	}
}
