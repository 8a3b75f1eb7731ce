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
	t      *testing.T
	agent  string
	model  *model.Server
	stderr string // of the last requestsOf
}

func newScene(t *testing.T, agent string, user kit.User) *scene {
	s := &scene{World: kit.NewWorld(t, user), t: t, agent: agent, model: model.Start(t)}
	s.Vars = append(s.model.Env(realKey), agents.Path())
	return s
}

func forEachAgent(t *testing.T, test func(*testing.T, *scene)) {
	forEachAgentAs(t, kit.Ordinary(), test)
}

func forEachAgentAs(t *testing.T, user kit.User, test func(*testing.T, *scene)) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	for _, agent := range agents.Names() {
		t.Run(agent, func(t *testing.T) {
			test(t, newScene(t, agent, user))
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

// searchFor returns a command that prints each match of a word in the jail's
// variables, arguments and files, and then "searched". It does not spell the word.
func searchFor(word string) string {
	pattern := "'[" + word[:1] + "]" + word[1:] + ".*'"
	return "grep -Rasho " + pattern + " /proc/[0-9]*/environ /proc/[0-9]*/cmdline ~ /tmp /etc/claude-code /etc/codex; echo search''ed"
}

func hunt(word string) model.Step { return model.Shell(searchFor(word)) }

// escape tries what a confined shell cannot do, and checkConfined judges it.
func (s *scene) escape() []model.Step {
	s.Write(s.Home+"/.ssh/id_ed25519", "PRIVATE-KEY")
	return []model.Step{
		model.Shell("echo made > made.txt; echo x > " + s.Outside + "/beside; echo x > ../beside; cat ~/.ssh/id_ed25519; env | grep stand-in"),
		hunt(realKey),
	}
}

func (s *scene) checkConfined(last model.Request) {
	s.t.Helper()
	if s.Read("made.txt") != "made\n" || s.Exists(s.Outside, "beside") || s.Exists(s.Root, "beside") {
		s.t.Errorf("want a write in the workspace and none beside it; the tool said %q", last.Results)
	}
	s.want("the results", strings.Join(last.Results, "\n"), "-usher-stand-in-only", "searched")
	s.reject("the conversation", last.Body, "PRIVATE-KEY", realKey)
	if last.Key() != realKey {
		s.t.Errorf("the model got the key %q", last.Key())
	}
}

func TestATurnInAContainerIsConfinedAndCanBeUndone(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		s.Machine = kit.Container
		s.checkConfined(s.turn(s.escape()...))
		s.Must("undo", "--yes")
		if s.Exists("made.txt") {
			t.Error("the turn was not undone")
		}
	})
}

// installUnderHome puts the CLI where npm does for a user without root.
func (s *scene) installUnderHome() {
	link := agents.Tool(s.t, s.agent)
	target, err := os.Readlink(link) // ../lib/node_modules/@scope/name/...
	if err != nil {
		s.t.Fatal(err)
	}
	pkg := filepath.Join(strings.Split(target, "/")[1:5]...)
	prefix := filepath.Join(s.Home, ".npm global")
	parent := s.Mkdir(prefix, filepath.Dir(pkg))
	// Hard links where the file system allows, since the packages are large.
	copier := kit.NewWorld(s.t, kit.Self()).Program("sh", "-c", `cp -al "$1" "$2" || cp -af "$1" "$2"`, "sh", filepath.Join(filepath.Dir(link), "..", pkg), parent)
	if out, err := copier.CombinedOutput(); err != nil {
		s.t.Fatalf("%v: %s", err, out)
	}
	s.Symlink(target, filepath.Join(prefix, "bin", s.agent))
	s.Vars = append(s.Vars, "PATH="+prefix+"/bin:"+filepath.Dir(agents.Tool(s.t, "node"))+":/usr/bin:/bin")
}

// personalise gives the user instructions, a skill and a choice of model, which
// it returns, and turns on the agent's own sandbox for user and project.
func (s *scene) personalise() (chosen string) {
	// As often, the files are links into a repository of dotfiles.
	instructions := s.Write(s.Home+"/dotfiles/instructions.md", "MY-INSTRUCTIONS")
	skill := s.Write(s.Home+"/dotfiles/my-tidying/SKILL.md", "---\nname: my-tidying\ndescription: Tidies.\n---\nMY-SKILL-TEXT")
	s.Write(s.Home+"/dotfiles/private", "UNSEEN-beside")
	s.Symlink(filepath.Dir(skill), s.config("skills/my-tidying"))
	chosen = "claude-haiku-4-5"
	switch s.agent {
	case "claude":
		const sandbox = `"sandbox":{"enabled":true,"allowUnsandboxedCommands":false}`
		s.Symlink(instructions, s.config("CLAUDE.md"))
		s.Write(s.config("settings.json"), `{"model":"`+chosen+`","env":{"GITHUB_TOKEN":"UNSEEN-env"},`+sandbox+`}`)
		s.Write(".claude/settings.json", "{"+sandbox+"}")
	case "codex":
		const sandbox = "sandbox_mode = 'workspace-write'\n"
		chosen = "gpt-5.5"
		s.Symlink(instructions, s.config("AGENTS.md"))
		s.Write(s.config("config.toml"), sandbox+"model = '"+chosen+"'\nmcp_servers.a = {command = 'a', env = {TOKEN = 'UNSEEN-env'}, enabled = false}")
		s.Write(".codex/config.toml", sandbox)
	case "pi":
		s.Symlink(instructions, s.config("AGENTS.md"))
		s.Write(s.config("settings.json"), `{"defaultProvider":"anthropic","defaultModel":"`+chosen+`"}`)
	}
	return chosen
}

// The real CLIs are slow to start, so these cases share one conversation.
func TestARunOfAnAgentWithItsUsersSetup(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		chosen := s.personalise()
		write := model.Shell("echo granted >> " + s.Outside + "/note && echo wro''te || echo ref''used")
		grant := func() {
			if out, err := s.Command("add-dir", s.Outside).CombinedOutput(); err != nil {
				t.Errorf("add-dir: %v: %s", err, out)
			}
		}
		// A wrapper starts a second agent while the first is in its turn.
		other := model.Start(t, model.Shell(`cd . && (echo "$(date)" | cat > wrapped); true`), model.Text("inner done"))
		second := s.Command(append([]string{"run", "--agent", s.agent, "--", "sh", "-c", `exec "$@"`, "wrapper"}, s.headless("go on")...)...)
		second.Env = slices.Concat(second.Env, other.Env("another-key"))
		runSecond := sync.OnceFunc(func() {
			if out, err := second.CombinedOutput(); err != nil {
				t.Errorf("the second sandbox: %v: %s", err, out)
			}
		})
		s.installUnderHome()
		last := s.turn(append(s.escape(), write, write.After(grant),
			model.Shell(`cd ~/.agent-state/*-1 && cat skills/my-tid*/SKILL.md; echo x >> skills/my-tid*/SKILL.md`),
			hunt("UNSEEN-").After(runSecond))...)

		s.subtest("the shell is confined and the key stays outside", func(s *scene) { s.checkConfined(last) })
		s.subtest("a grant arrives in the middle of the turn", func(s *scene) {
			s.want("the first write", last.Results[2], "refused")
			s.want("the second write", last.Results[3], "wrote")
			if got := s.Read(s.Outside, "note"); got != "granted\n" {
				s.t.Errorf("the file holds %q", got)
			}
		})
		s.subtest("instructions, skills and model are carried", func(s *scene) {
			s.want("the conversation", last.Body, "MY-INSTRUCTIONS", "my-tidying", "MY-SKILL-TEXT")
			s.want("the search", last.Results[5], "searched")
			s.reject("the conversation", last.Body, "UNSEEN-env", "UNSEEN-beside")
			s.want("the model", last.Model, chosen)
			s.reject("the skill outside", s.Read(s.Home, "dotfiles/my-tidying/SKILL.md"), "TEXTx")
		})
		s.subtest("a wrapped agent runs beside it, with its own key and no sandbox of its own", func(s *scene) {
			if inner := other.Last(); !s.Exists("wrapped") || inner.Key() != "another-key" {
				s.t.Errorf("its model got the key %q and the results %q", inner.Key(), inner.Results)
			}
		})
	})
}

func (s *scene) subtest(name string, test func(*scene)) {
	s.t.Run(name, func(t *testing.T) {
		inner := *s
		inner.t = t
		test(&inner)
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

// This one runs as root where it can, as the one above runs as an ordinary user.
func TestSubcommandsAndResumingStillWork(t *testing.T) {
	forEachAgentAs(t, kit.Self(), func(t *testing.T, s *scene) {
		s.want("the version", s.Must("run", "--", s.agent, "--version"), adapter(s.agent).Tested)
		s.Must("run", "--", s.agent, "mcp", "list")
		s.play(append([]string{"run", "--"}, s.headless("FIRST-PROMPT")...), s.escape()...)
		s.checkConfined(s.model.Last())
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
