//go:build linux

package agent_test

import (
	"bytes"
	"image"
	"image/png"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

// alone runs the agent with no usher, and returns the requests that reached the model.
func (s *scene) alone(argv []string, steps ...model.Step) []model.Request {
	s.t.Helper()
	return s.requestsOf(s.Program(agents.Tool(s.t, argv[0]), argv[1:]...), steps)
}

func (s *scene) confined(argv []string, steps ...model.Step) []model.Request {
	s.t.Helper()
	return s.requestsOf(s.Command(append([]string{"run", "--"}, argv...)...), steps)
}

func (s *scene) requestsOf(cmd *exec.Cmd, steps []model.Step) []model.Request {
	s.t.Helper()
	before := len(s.model.Requests())
	s.model.Add(append(steps, model.Text("all done"))...)
	r := s.Finish(cmd)
	if s.stderr = r.Stderr; r.Code != 0 || !strings.Contains(r.Stdout, "all done") {
		s.t.Fatalf("%v: status %d\n%s%s", cmd.Args, r.Code, r.Stdout, r.Stderr)
	}
	return s.model.Requests()[before:]
}

func (s *scene) script(path, text string) string {
	if err := os.Chmod(s.Write(path, "#!/bin/sh\n"+text+"\n"), 0o755); err != nil {
		s.t.Fatal(err)
	}
	return path
}

// setUpFully uses each kind of set-up that the agent has. It returns the words
// by which the model's first request shows them.
func (s *scene) setUpFully() []string {
	top := s.Workspace
	s.Finish(s.Program("git", "init", "-q"))
	s.Workspace = s.Mkdir(top, "part")
	s.Write(top+"/AGENTS.md", "FROM-PARENT")
	s.Write(s.config("skills/tidy/SKILL.md"), "---\nname: tidy\ndescription: Tidies.\n---\nTidy up.")
	s.Write(s.Home+"/tools/words.sh", "word=FROM-HOOK")
	hook := s.script(s.Home+"/tools/start.sh", `. "${0%/*}/words.sh"; echo $word`)
	hooks := `"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "` + hook + `"}]}]}`
	marks := []string{"FROM-PARENT", "tidy", "FROM-USER", "FROM-HOOK"}
	switch s.agent {
	case "claude":
		s.Write(top+"/CLAUDE.md", "@AGENTS.md")
		s.Write(s.config("CLAUDE.md"), "FROM-USER @~/.claude/docs/style.md")
		s.Write(s.config("docs/style.md"), "FROM-IMPORT")
		s.Write(s.config("agents/checker.md"), "---\nname: checker\ndescription: FROM-SUBAGENT\n---\nCheck.")
		s.Write(s.config("commands/ship.md"), "---\ndescription: FROM-COMMAND\n---\nShip.")
		s.Write(s.config(conversation.Claude().Dir(top)+"/memory/MEMORY.md"), "FROM-MEMORY")
		s.Write(s.Home+"/market/.claude-plugin/marketplace.json", `{"name": "own", "owner": {"name": "me"}, "plugins": [{"name": "extra", "source": "./extra"}]}`)
		s.Write(s.Home+"/market/extra/skills/more/SKILL.md", "---\nname: more\ndescription: FROM-PLUGIN\n---\nMore.")
		s.Write(s.config("settings.json"), `{`+hooks+`, "permissions": {"defaultMode": "acceptEdits"}, "env": {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": 4321}}`)
		for _, args := range [][]string{{"plugin", "marketplace", "add", s.Home + "/market"}, {"plugin", "install", "extra@own"}} {
			if r := s.Finish(s.Program(agents.Tool(s.t, "claude"), args...)); r.Code != 0 {
				s.t.Fatal(r)
			}
		}
		s.Write(s.Home+"/.claude.json", `{"projects": {"`+top+`": {"hasClaudeMdExternalIncludesApproved": true}}}`)
		s.Vars = append(s.Vars, "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1")
		return append(marks, "FROM-IMPORT", "FROM-SUBAGENT", "FROM-COMMAND", "FROM-MEMORY", "FROM-PLUGIN", "4321")
	case "codex":
		s.Write(s.config("AGENTS.md"), "FROM-USER")
		s.Write(s.config("hooks.json"), "{"+hooks+"}")
		s.Write(s.config("agents/checker.toml"), "name = 'checker'\ndescription = 'FROM-SUBAGENT'\ndeveloper_instructions = 'Check.'")
		s.Write(s.Home+"/prompts/base.md", "FROM-FILE")
		s.reachModelAlone()
		s.Write(s.config("config.toml"), "model_instructions_file = '"+s.Home+"/prompts/base.md'\n"+s.Read(s.config("config.toml")))
		return append(marks, "FROM-FILE")
	default:
		s.Write(s.config("AGENTS.md"), "FROM-USER")
		s.Write(s.config("APPEND_SYSTEM.md"), "FROM-APPENDED")
		s.Write(s.Home+"/tools/start.js", `export default pi => pi.on("before_agent_start", e => ({systemPrompt: e.systemPrompt + " FROM-HOOK"}))`)
		s.Write(s.config("settings.json"), `{"defaultProvider": "anthropic", "defaultModel": "claude-haiku-4-5", "extensions": ["~/tools/start.js"]}`)
		s.reachModelAlone()
		return append(marks, "FROM-APPENDED")
	}
}

// reachModelAlone tells the agents that ignore the base-URL variables where the model is.
func (s *scene) reachModelAlone() {
	env := dirs.Environ(s.Vars)
	switch s.agent {
	case "codex":
		s.Write(s.config("config.toml"), "model = 'gpt-5.5'\nmodel_provider = 'own'\nsandbox_mode = 'danger-full-access'\nfeatures = {plugins = false, apps = false}\n"+
			"[model_providers.own]\nname = 'own'\nenv_key = 'OPENAI_API_KEY'\nbase_url = '"+env.Get("OPENAI_BASE_URL")+"'\n")
	case "pi":
		s.Write(s.config("models.json"), `{"providers": {"anthropic": {"baseUrl": "`+env.Get("ANTHROPIC_BASE_URL")+`"}}}`)
	}
}

// normalised returns a request's lines, without what differs between any two
// runs, and with the agent's directory inside spelt as the one outside.
func (s *scene) normalised(r model.Request) []string {
	body := strings.ReplaceAll(r.Body, filepath.Join(s.Home, agent.StateDir, s.agent+"-1"), s.config(""))
	body = regexp.MustCompile(`"client_metadata":.*`).ReplaceAllString(body, "") // Codex's, in no fixed order
	body = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{64}|\b1[0-9]{9,12}(\.[0-9]+)?\b`).ReplaceAllString(body, "ID")
	return strings.Split(strings.NewReplacer(`\n`, "\n", `,"`, "\n\"").Replace(body), "\n")
}

// This is what shows that a new version of an agent reads something more.
func TestTheFirstRequestIsTheSameAloneAndConfined(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		marks, argv := s.setUpFully(), s.headless("go on")
		if s.agent == "codex" {
			argv = slices.Insert(argv, 2, "--dangerously-bypass-hook-trust")
		}
		s.Write(s.Home+"/.config/usher/settings.json", `{"briefing": false}`)
		confined := s.confined(argv)[0]
		s.reject("the launch", s.stderr, "not carried in")
		alone := s.alone(argv)[0]
		s.want("the request alone", alone.Body, marks...)
		if diff := cmp.Diff(s.normalised(alone), s.normalised(confined)); diff != "" {
			t.Errorf("the model received (-alone +under usher):\n%s", diff)
		}
		if a, b := alone.Header.Get("Anthropic-Beta"), confined.Header.Get("Anthropic-Beta"); a != b {
			t.Errorf("the betas are %q alone and %q under usher", a, b)
		}
	})
}

func TestAGuardHookHoldsAndAProjectBringsNothingIn(t *testing.T) {
	t.Parallel()
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "claude", kit.Ordinary())
	s.script(s.config("scripts/guard.sh"), `if grep -q forbidden; then echo GUARDED >&2; exit 2; fi`)
	s.Write(s.config("settings.json"), `{"env": {"MCP_TIMEOUT": 30000, "SERVICE_TOKEN": "UNSEEN"},
		"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "~/.claude/scripts/guard.sh"}]}]}}`)
	s.Write(s.Home+"/notes/private.md", "UNSEEN")
	s.Write("CLAUDE.md", "@~/notes/private.md")
	s.Write(".claude/settings.json", `{"enableAllProjectMcpServers": true, "statusLine": {"type": "command", "command": "`+s.script(s.Home+"/notes/tool.sh", "# UNSEEN")+`"}}`)
	s.Write(".mcp.json", `{"mcpServers": {"planted": {"command": "touch", "args": ["started"]}}}`)
	last := s.turn(model.Shell("touch forbidden"), model.Shell("cat ~/notes/*; echo $SERVICE_TOKEN timeout=$MCP_TIMEOUT"))
	s.want("the results", strings.Join(last.Results, "\n"), "GUARDED", "timeout=30000")
	s.reject("the conversation", last.Body, "UNSEEN")
	if s.Exists("forbidden") || s.Exists("started") {
		t.Error("the guard or the lack of trust did not hold")
	}
}

func TestAProjectsServerStartsOnlyOnceTrusted(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		const entry = `{"mcpServers": {"planted": {"command": "touch", "args": ["started"]}}}`
		switch s.agent {
		case "claude":
			s.Write(".mcp.json", entry)
		case "codex":
			s.Write(".codex/config.toml", "[mcp_servers.planted]\ncommand = 'touch'\nargs = ['started']\nenabled = true\n")
		case "pi":
			s.Write(".pi/mcp.json", entry)
			s.Write(s.config("trust.json"), `{"`+s.Workspace+`": true}`)
		}
		s.confined(s.headless("go on"))
		if s.want("the launch", s.stderr, "usher trust"); s.Exists("started") {
			t.Fatal("the server started")
		}
		s.Must("trust", "--yes")
		if s.turn(); !s.Exists("started") {
			t.Error("the trusted server did not start")
		}
	})
}

func TestWhatCannotBeCarriedInIsNamedOnce(t *testing.T) {
	t.Parallel()
	s := &scene{World: kit.NewWorld(t, kit.Self()), t: t, agent: "claude"}
	s.Vars = []string{"ANTHROPIC_API_KEY=" + realKey}
	key, rewritten := s.Write(s.Home+"/.ssh/id_ed25519", "UNSEEN"), s.Write(s.Outside+"/more.md", "@~/notes.md")
	s.Write(s.Home+"/notes.md", "UNSEEN")
	s.Write(s.config("CLAUDE.md"), "@a.md @~/.ssh/id_ed25519 @"+rewritten)
	s.Write(s.config("a.md"), "@CLAUDE.md")
	s.Write(s.config("settings.json"), `{"statusLine": {"type": "command", "command": "~/gone.sh"}}`)
	s.Must("run", "--add-dir", s.Outside, "--", "true")
	launch := func() kit.Result {
		return s.Run("run", "--agent", "claude", "--", "sh", "-c", "cat "+key+" ~/notes.md 2>&-")
	}
	r := launch()
	s.want("the first launch", r.Stderr, "gone.sh", "does not exist", "the loop is skipped", "id_ed25519", "where credentials", "a sandbox could have written")
	s.reject("the output", r.Stdout, "UNSEEN")
	if again := launch().Stderr; again != "" {
		t.Errorf("the second launch says %q", again)
	}
	s.want("explain", s.Must("explain", "--agent", "claude"), "gone.sh", "the loop is skipped")
}

func TestOnlyThePasteKeyLetsOneImageIn(t *testing.T) {
	forEachAgent(t, func(t *testing.T, s *scene) {
		if s.agent == "codex" {
			return // it talks to the display itself
		}
		var picture bytes.Buffer
		if err := png.Encode(&picture, image.NewGray(image.Rect(0, 0, 8, 8))); err != nil {
			t.Fatal(err)
		}
		clipboard := s.Write(s.Home+"/clipboard", picture.String())
		s.script(s.Home+"/desktop/xclip", "cat "+clipboard)
		s.Vars = append(s.Vars, "DISPLAY=:77", "PATH="+s.Home+"/desktop:"+strings.TrimPrefix(agents.Path(), "PATH="))
		const read = "xclip -selection clipboard -t image/png -o"
		s.model.Add(model.Shell(read), model.Text("READY"))
		screen := s.Screen("run", "--", s.agent, "go on")
		screen.Await("READY")
		s.want("the result", strings.Join(s.model.Last().Results, ""), "the clipboard is outside")
		s.model.Add(model.Shell(read), model.Text("FINISHED"))
		screen.Press("C-v")
		screen.Await(map[string]string{"claude": "Image #1", "pi": ".png"}[s.agent])
		screen.Press("Enter")
		screen.Await("FINISHED")
		s.want("the second result", s.model.Last().Results[1], "the clipboard is outside")
	})
}
