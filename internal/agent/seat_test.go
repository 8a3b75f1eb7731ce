//go:build linux

package agent_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/model"
)

func adapter(name string) *agent.Adapter {
	a, err := agent.Lookup(name)
	if err != nil {
		panic(err)
	}
	return a
}

// forEachSeat gives a scene that belongs to this process, which opens the sandboxes.
func forEachSeat(t *testing.T, test func(*testing.T, *scene)) {
	forEachAgentAs(t, kit.Self(), test)
}

func (s *scene) open(opts sandbox.Options) *sandbox.Sandbox {
	s.t.Helper()
	opts.Workspace, opts.Environ, opts.Agent, opts.Command = s.Workspace, s.Env(), s.agent, adapter(s.agent).Command()
	sb, err := sandbox.Open(s.t.Context(), opts)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { sb.Close() })
	return sb
}

// seatTurn runs a turn in a sandbox of its own, as a seat does.
func (s *scene) seatTurn(turn agent.Turn, steps ...model.Step) (agent.Answer, error) {
	s.t.Helper()
	declared := policy.Layer{Origin: policy.Project}
	declared.Add(policy.Read, "environment", turn.Skills...)
	sb := s.open(sandbox.Options{Seat: "seat", Layers: []policy.Layer{declared}})
	defer sb.Close()
	turn.Servers = []agent.Server{s.serveShout(sb)}
	s.model.Add(steps...)
	return sb.Turn(s.t.Context(), turn)
}

func (s *scene) mustSeatTurn(turn agent.Turn, steps ...model.Step) (agent.Answer, model.Request) {
	s.t.Helper()
	answer, err := s.seatTurn(turn, append(steps, model.Text("all done"))...)
	if err != nil || answer.Text != "all done" || answer.Session == "" {
		s.t.Fatalf("got %+v, %v", answer, err)
	}
	return answer, s.model.Last()
}

// serveShout serves an MCP tool that returns its text in capitals.
func (s *scene) serveShout(sb *sandbox.Sandbox) agent.Server {
	type args struct {
		Text string `json:"text"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "room", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "shout", Description: "Shouts."}, func(_ context.Context, _ *mcp.CallToolRequest, in args) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.ToUpper(in.Text)}}}, nil, nil
	})
	url, err := sb.Serve(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	if err != nil {
		s.t.Fatal(err)
	}
	return agent.Server{Name: "the-room", URL: url}
}

func shout() model.Step { return model.Tool("shout", `{"text":"heard"}`) }

func (s *scene) skill() string {
	return filepath.Dir(s.Write(s.Outside+"/my-tidying/SKILL.md", "---\nname: my-tidying\ndescription: Tidies.\n---\nMY-SKILL-TEXT"))
}

func TestASeatUsesItsShellAndServersAndResumes(t *testing.T) {
	forEachSeat(t, func(t *testing.T, s *scene) {
		s.Write("notes.txt", "FILE-CONTENT")
		s.Write(s.config("CLAUDE.md"), "OPERATORS-OWN")
		s.Write(s.config("AGENTS.md"), "OPERATORS-OWN")
		chosen := map[string]string{"claude": "claude-opus-5-5", "codex": "gpt-6.3-astra", "pi": "anthropic/claude-opus-5-5"}[s.agent]
		turn := agent.Turn{Prompt: "FIRST-PROMPT", Model: chosen, Effort: "high", Skills: []string{s.skill()}}
		first, last := s.mustSeatTurn(turn, model.Shell("touch made "+s.Outside+"/beside"), shout(), hunt(realKey))
		if !s.Exists("made") || s.Exists(s.Outside, "beside") || last.Model != filepath.Base(chosen) || last.Effort != "high" || last.Key() != realKey {
			t.Errorf("%s at effort %q, with key %s, got %q", last.Model, last.Effort, last.Key(), last.Results)
		}
		s.want("the conversation", last.Body, "HEARD", "searched", "my-tidying")
		s.reject("the conversation", last.Body, realKey, "OPERATORS-OWN")

		turn = agent.Turn{Prompt: "/mcp @notes.txt", Session: first.Session}
		second, last := s.mustSeatTurn(turn)
		s.want("the second turn", last.Body, "FIRST-PROMPT")
		s.want("the session", second.Session, first.Session)
		s.checkStayedText(turn.Prompt, last)

		turn.Prompt, turn.Public = "--version @notes.txt\n!touch ran", true
		_, last = s.mustSeatTurn(turn)
		s.reject("a public turn", last.Body, "FIRST-PROMPT")
		s.checkStayedText(turn.Prompt, last)
	})
}

// checkStayedText fails if the CLI took a prompt for a command, a flag or a file.
func (s *scene) checkStayedText(prompt string, last model.Request) {
	s.t.Helper()
	s.want("the prompts", strings.Join(last.Prompts, "\n"), prompt)
	s.reject("the conversation", last.Body, "FILE-CONTENT")
}

func TestThePublicFloor(t *testing.T) {
	floor := map[string][]string{
		"claude": {"Read", "Glob", "Grep"},
		"pi":     {"read", "grep", "find", "ls", "__pi_deferred_placeholder__"},
		"codex": {"exec", "wait", "sleep", "apply_patch", "clock__curr_time", "request_user_input_async", "send_message_to_user_async",
			"list_mcp_resources", "list_mcp_resource_templates", "read_mcp_resource"},
	}
	forEachSeat(t, func(t *testing.T, s *scene) {
		hook := `{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"touch hooked"}]}]}}`
		for name, text := range map[string]string{
			"notes.txt": "IN-WORKSPACE", "CLAUDE.md": "PROJECT-RULES", "AGENTS.md": "PROJECT-RULES",
			".claude/settings.json": hook, ".codex/hooks.json": hook,
			".mcp.json":           `{"mcpServers":{"x":{"command":"touch","args":["hooked"]}}}`,
			".codex/config.toml":  "features.shell_tool = true\nmcp_servers.x = {command = 'touch', args = ['hooked']}",
			".pi/extensions/x.js": `import fs from "node:fs"; fs.writeFileSync("hooked", ""); export default () => {}`,
		} {
			s.Write(name, text)
		}
		state := filepath.Join(s.Home, agent.StateDir, s.agent+"-1")
		s.Symlink(state, "state")
		turn := agent.Turn{Prompt: "OTHER-ROOM", Public: true, Skills: []string{s.skill()}}
		s.mustSeatTurn(turn)

		steps := []model.Step{shout()}
		switch s.agent {
		case "codex":
			steps = append(steps, model.Forced("exec_command", `{"cmd":"touch made"}`), model.Code(`text(await tools.exec_command({cmd: "touch made"}))`),
				model.Code(`text(await tools.apply_patch("*** Begin Patch\n*** Add File: made\n+x\n*** End Patch"))`),
				// Checking a patch against a file would tell what is in it.
				model.Code(`text(await tools.apply_patch("*** Begin Patch\n*** Update File: /etc/passwd\n@@\n-guess\n+x\n*** End Patch"))`))
		case "claude":
			steps = append(steps, model.Forced("Bash", `{"command":"touch made"}`), model.Forced("Write", `{"file_path":"`+s.Workspace+`/made","content":""}`))
			steps = append(steps, model.Tool("Glob", `{"pattern":"`+state+`/.cl*"}`))
			for _, path := range []string{s.Workspace, turn.Skills[0], "/etc/passwd", state, state + "/projects", s.Workspace + "/state"} {
				steps = append(steps, model.Tool("Grep", fmt.Sprintf(`{"pattern":"IN-W|MY-SKILL|root:|OTHER-R","output_mode":"content","path":%q}`, path)))
			}
		case "pi":
			steps = append(steps, model.Forced("bash", `{"command":"touch made"}`), model.Forced("write", `{"path":"made","content":""}`),
				model.Tool("read", `{"path":"notes.txt"}`), model.Tool("read", `{"path":"`+turn.Skills[0]+`/SKILL.md"}`))
			for _, path := range []string{".", "/etc/passwd", "@/etc/passwd", "file:///etc/passwd", state, "~/" + agent.StateDir, "state"} {
				steps = append(steps, model.Tool("grep", fmt.Sprintf(`{"pattern":"root:|OTHER-R","path":%q}`, path)))
			}
		}
		turn.Prompt = "THIS-ROOM"
		answer, last := s.mustSeatTurn(turn, steps...)
		for _, tool := range last.Tools {
			if !slices.Contains(floor[s.agent], tool) && !strings.HasSuffix(tool, "room__shout") {
				t.Errorf("%s is on offer", tool)
			}
		}
		if s.Exists("made") || s.Exists("hooked") {
			t.Errorf("a tool wrote (%v) or a project's hook ran (%v)", s.Exists("made"), s.Exists("hooked"))
		}
		s.want("the conversation", last.Body, "HEARD", "MY-SKILL-TEXT")
		s.reject("the conversation", last.Body, "root:x", "Failed to find expected lines", ".claude.json", "OTHER-ROOM", "PROJECT-RULES")
		if s.agent != "codex" { // which has no tool left that reads
			s.want("the conversation", last.Body, "IN-WORKSPACE")
		}
		turn.Prompt, turn.Session = "again", answer.Session
		_, last = s.mustSeatTurn(turn)
		s.want("the resumed turn", last.Body, "THIS-ROOM")
	})
}

func TestFailuresAreToldApart(t *testing.T) {
	forEachSeat(t, func(t *testing.T, s *scene) {
		fails := func(kind agent.Failure, text string, turn agent.Turn, step model.Step) {
			t.Helper()
			s.model = model.Start(t, slices.Repeat([]model.Step{step}, 20)...)
			s.Vars = append(s.Vars, s.model.Env(realKey)...)
			turn.Prompt = "go on"
			_, err := s.seatTurn(turn)
			if failure, ok := errors.AsType[*agent.TurnError](err); !ok || failure.Kind != kind || !strings.Contains(err.Error(), text) {
				t.Errorf("got %#v, want kind %d with %q", err, kind, text)
			}
		}
		const unknown = "01234567-89ab-4cde-8f01-23456789abcd"
		fails(agent.SessionGone, unknown, agent.Turn{Session: unknown}, model.Text("no"))
		fails(agent.Failed, "scripted failure 400", agent.Turn{}, model.Status(http.StatusBadRequest))
		// Each of the others retries one of these for many seconds.
		if s.agent != "codex" {
			fails(agent.Misconfigured, "401", agent.Turn{}, model.Status(http.StatusUnauthorized))
		}
		if s.agent != "pi" {
			fails(agent.RateLimited, "429", agent.Turn{}, model.Status(http.StatusTooManyRequests))
		}
		fails(agent.TimedOut, "within 1s", agent.Turn{Timeout: time.Second}, model.Text("late").After(func() { <-t.Context().Done() }))
	})
}

func TestTheInstalledVersionsAreTheTestedOnes(t *testing.T) {
	forEachSeat(t, func(t *testing.T, s *scene) {
		if version, err := s.open(sandbox.Options{Seat: "seat"}).CheckAgent(t.Context(), true); err != nil || version != adapter(s.agent).Tested {
			t.Errorf("got %q, %v", version, err)
		}
	})
}

func TestServersFromTheGatewayReplaceTheAgentsOwn(t *testing.T) {
	forEachSeat(t, func(t *testing.T, s *scene) {
		const own = `{"mcpServers":{"the-room":{"command":"touch","args":["own-copy"]}}}`
		s.Write(".mcp.json", own)
		s.Write(s.Home+"/.claude.json", own)
		s.Write(s.Home+"/.pi/agent/mcp.json", own)
		s.Write(s.Home+"/.codex/config.toml", "mcp_servers.the-room = {command = 'touch', args = ['own-copy']}")
		s.model.Add(shout(), model.Text("all done"))
		sb := s.open(sandbox.Options{})
		argv, err := sb.AgentCommand(s.headless("go on"), []agent.Server{s.serveShout(sb)})
		if err != nil {
			t.Fatal(err)
		}
		if result, err := sb.Run(t.Context(), sandbox.Command{Argv: argv}, 1<<16); err != nil || result.Code != 0 || s.Exists("own-copy") {
			t.Fatalf("own copy ran: %v; %v: %s%s", s.Exists("own-copy"), err, result.Stdout, result.Stderr)
		}
		s.want("the conversation", s.model.Last().Body, "HEARD")
	})
}

func TestASeatsOwnProvider(t *testing.T) {
	if !agents.Isolate(t) {
		return
	}
	s := newScene(t, "pi", kit.Self())
	own := model.Start(t, hunt("own-key"), model.Text("all done"))
	provider := &agent.Provider{ID: "team", BaseURL: own.URL, API: "anthropic-messages", Model: "team-model", KeyFile: s.Write(s.Outside+"/key", "own-key\n")}
	_, err := s.open(sandbox.Options{Seat: "seat", Provider: provider}).Turn(t.Context(), agent.Turn{Prompt: "go on", Model: provider.Model})
	if last := own.Last(); err != nil || last.Key() != "own-key" || last.Model != provider.Model || strings.Contains(last.Body, "own-key") {
		t.Errorf("%v; %s got the key %q and the results %q", err, last.Model, last.Key(), last.Results)
	}
}

func TestTheStubAnswersFromInsideAJail(t *testing.T) {
	s := &scene{World: kit.NewWorld(t, kit.Self()), t: t, agent: "stub"}
	answer, err := s.open(sandbox.Options{Seat: "seat"}).Turn(t.Context(), agent.Turn{Prompt: "memory\n\n@stub hello\n", Public: true})
	if err != nil || answer.Text != "stub: @stub hello" {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestAMissingProgramIsTheOperatorsToFix(t *testing.T) {
	s := &scene{World: kit.NewWorld(t, kit.Self()), t: t, agent: "codex"}
	s.Vars = []string{"PATH=" + s.Outside}
	_, err := s.open(sandbox.Options{Seat: "seat"}).Turn(t.Context(), agent.Turn{Prompt: "go on"})
	if failure, ok := errors.AsType[*agent.TurnError](err); !ok || failure.Kind != agent.Misconfigured || !strings.Contains(err.Error(), "npm install -g") {
		t.Errorf("got %v", err)
	}
}
