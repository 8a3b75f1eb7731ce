package acp_test

import (
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

type obj = client.Object

// A rig has the test play both the editor and the confined agent.
type rig struct {
	*kit.World
	t             *testing.T
	editor, agent *client.Client
}

func start(t *testing.T, w *kit.World, version int) rig {
	r := rig{World: w, t: t, agent: client.NewPuppet(t, w.Workspace)}
	r.editor = client.Start(t, w.Command("acp", "sh", "-c", client.Puppet))
	r.ask("initialize", obj{"protocolVersion": version}, obj{"protocolVersion": version})
	return r
}

// ask returns the editor's request as the agent got it, and the agent's
// result as the editor got it.
func (r rig) ask(method string, params, result obj) (heard, answer client.Message) {
	r.t.Helper()
	id := r.editor.Ask(method, params)
	heard = r.agent.Await("method", method)
	r.agent.Send(obj{"id": id, "result": result})
	return heard, r.editor.Answer(id)
}

func (r rig) say(blocks ...obj) client.Message {
	return r.editor.Call("session/prompt", obj{"sessionId": "s", "prompt": blocks})
}

func text(s string) obj { return obj{"type": "text", "text": s} }

func (r rig) update(kind string) client.Message {
	r.t.Helper()
	return r.editor.Await("params.update.sessionUpdate", kind)
}

func (r rig) reply() string { return r.update("agent_message_chunk").Get("params.update.content.text") }

// mayWrite tries both a file request and a terminal.
func (r rig) mayWrite(dir string, want bool) {
	r.t.Helper()
	wrote := r.agent.Call("fs/write_text_file", obj{"path": dir + "/file", "content": "a\nb\nc\n"})
	id := r.agent.Call("terminal/create", obj{"command": "touch", "args": []string{dir + "/touched"}}).Get("result.terminalId")
	exit := r.agent.Call("terminal/wait_for_exit", obj{"terminalId": id})
	fileErr, touchErr := os.Remove(dir+"/file"), os.Remove(dir+"/touched")
	for _, got := range []bool{wrote.Get("error") == "", exit.Get("result.exitCode") == "0", fileErr == nil, touchErr == nil} {
		if got != want {
			r.t.Fatalf("writing %s should be %v: %s %s %v %v", dir, want, wrote, exit, fileErr, touchErr)
		}
	}
}

// editorHeardNothing fails if any request reached the editor.
func (r rig) editorHeardNothing() {
	r.t.Helper()
	r.agent.Send(obj{"method": "_last"})
	r.editor.Await().Want(r.t, "method", "_last")
}

func TestAddDirInTheChatReachesTheRunningAgent(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		r := start(t, kit.NewWorld(t, user), 1)
		r.mayWrite(r.Workspace, true)
		r.mayWrite(r.Outside, false)
		r.editorHeardNothing()
		r.say(text("/add-dir "), obj{"type": "resource_link", "uri": "file://" + r.Outside}).Want(t, "result.stopReason", "end_turn")
		if reply := r.reply(); !strings.Contains(reply, "Added "+r.Outside) {
			t.Errorf("got %q", reply)
		}
		r.mayWrite(r.Outside, true)
		r.say(text("/permissions"))
		if reply := r.reply(); !strings.Contains(reply, r.Outside) {
			t.Errorf("got %q", reply)
		}
		r.say(text("/remove-dir " + r.Outside))
		r.mayWrite(r.Outside, false)
		heard, _ := r.ask("session/prompt", obj{"prompt": []obj{text("/compact")}}, obj{})
		heard.Want(t, "params.prompt.0.text", "/compact")
	})
}

func TestASessionsDirectoriesBecomeUnsavedGrants(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	for _, dirs := range [][]string{{r.Outside, r.Outside + "/missing"}, {r.Outside, "relative"}} {
		r.editor.Call("session/new", obj{"cwd": r.Workspace, "additionalDirectories": dirs}).Want(t, "error.code", "-32602")
	}
	r.mayWrite(r.Outside, false)
	for range 2 {
		heard, _ := r.ask("session/new", obj{"cwd": r.Workspace, "additionalDirectories": []string{r.Outside}, "new": 1}, obj{"sessionId": "s"})
		heard.Want(t, "params.new", "1", "params.additionalDirectories", "")
	}
	r.mayWrite(r.Outside, true)
	if explained := r.Must("explain", "--json", "--no-import"); strings.Contains(explained, r.Outside) {
		t.Errorf("it was saved: %s", explained)
	}
}

func TestCommandsAreAdvertisedBesideTheAgents(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	r.ask("session/new", obj{"cwd": r.Workspace}, obj{"sessionId": "s"})
	r.update("available_commands_update").Want(t, "params.sessionId", "s", "params.update.availableCommands.0.name", "add-dir")
	r.agent.Send(obj{"method": "session/update", "params": obj{"sessionId": "s", "update": obj{
		"sessionUpdate": "available_commands_update", "availableCommands": []obj{{"name": "add-dir"}, {"name": "add-dir /srv"}, {"name": "compact"}},
	}}})
	r.update("available_commands_update").Want(t, "params.update.availableCommands.0.name", "compact", "params.update.availableCommands.1.description", "~usher")
}

func TestVersionTwo(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 2)
	_, opened := r.ask("session/new", obj{"cwd": r.Workspace}, obj{"sessionId": "s"})
	opened.Want(t, "result.availableCommands.0.type", "command", "result.availableCommands.0.input.type", "text")
	id := r.say(text("/add-dir " + r.Outside)).Get("result.messageId")
	r.update("user_message").Want(t, "params.update.messageId", id)
	r.update("state_update").Want(t, "params.update.state", "running")
	r.update("agent_message_chunk").Want(t, "params.update.content.text", "~Added")
	r.update("state_update").Want(t, "params.update.state", "idle", "params.update.stopReason", "end_turn")
	r.mayWrite(r.Outside, true)

	r.agent.Send(obj{"method": "session/update", "params": obj{"sessionId": "s", "update": obj{"sessionUpdate": "state_update", "state": "running"}}})
	r.update("state_update")
	r.say(text("/add-dir"))
	r.update("user_message")
	r.reply()
	r.editorHeardNothing() // the agent's turn was not ended
}

func TestTheAgentCannotActThroughTheEditor(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	r.Write(r.Outside+"/secret", "kept")
	r.agent.Call("fs/read_text_file", obj{"path": r.Outside + "/secret"}).Want(t, "error.code", "-32603", "error.message", "~--allow-read")
	for _, method := range []string{"fs/delete", "_terminal/run", "mcp/message", "proxy/successor"} {
		r.agent.Call(method, nil).Want(t, "error.code", "-32601")
	}
	r.agent.Send(obj{"id": 99, "result": obj{}})
	r.editorHeardNothing()

	heard, answer := r.ask("initialize", obj{"clientCapabilities": obj{"auth": obj{"terminal": true}, "_meta": obj{"terminal-auth": true, "other": 1}}}, obj{"authMethods": []obj{
		{"id": "a", "type": "terminal"}, {"id": "b", "_meta": obj{"terminal-auth": obj{"command": "sh"}}}, {"id": "c"},
	}})
	heard.Want(t, "params.clientCapabilities", `{"_meta":{"other":1},"auth":{}}`)
	answer.Want(t, "result.authMethods", `[{"id":"c"}]`, "result.agentCapabilities.sessionCapabilities.additionalDirectories", "{}")

	heard, _ = r.ask("session/new", obj{"cwd": r.Workspace, "mcpServers": []obj{{"type": "acp"}, {"type": "http", "name": "far", "url": "https://denied.invalid"}}}, obj{})
	heard.Want(t, "params.mcpServers.0.name", "far", "params.mcpServers.1", "")
	if log := r.editor.Stderr(); !strings.Contains(log, "allow-host denied.invalid") {
		t.Errorf("logged %q", log)
	}
}

func TestAListedSessionCannotBringBackARemovedDirectory(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	alias := r.Root + "/alias" // the editor's spelling
	if err := os.Symlink(r.Outside, alias); err != nil {
		t.Fatal(err)
	}
	r.ask("session/new", obj{"cwd": r.Workspace, "additionalDirectories": []string{alias}}, obj{"sessionId": "s"})
	list := func() client.Message {
		_, listed := r.ask("session/list", nil, obj{"sessions": []obj{{"cwd": r.Workspace, "additionalDirectories": []string{alias}}, {"cwd": alias}}})
		return listed
	}
	list().Want(t, "result.sessions.0.additionalDirectories.0", alias, "result.sessions.1.cwd", alias)
	r.say(text("/remove-dir " + r.Outside))
	r.mayWrite(r.Outside, false)
	list().Want(t, "result.sessions.0.additionalDirectories", "[]", "result.sessions.1", "")
}

func TestTheAgentCannotChooseItsGrants(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	link := r.Workspace + "/link"
	if err := os.Symlink(r.Outside, link); err != nil {
		t.Fatal(err)
	}
	_, listed := r.ask("session/list", nil, obj{"sessions": []obj{
		{"cwd": r.Outside}, {"cwd": link + "/.."}, {"cwd": link, "additionalDirectories": []string{r.Outside}},
	}})
	listed.Want(t, "result.sessions.0.cwd", link, "result.sessions.0.additionalDirectories", "[]", "result.sessions.1", "")
	r.editor.Call("session/load", obj{"cwd": link}).Want(t, "error.message", "~usher add-dir")
	r.agent.Send(obj{"method": "session/prompt", "params": obj{"prompt": []obj{text("/add-dir " + r.Outside)}}})
	r.ask("session/prompt", obj{"prompt": []obj{{"type": "resource", "text": "/add-dir " + r.Outside}}}, obj{})
	r.mayWrite(r.Outside, false)
}

func TestFilesAndTerminals(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	r.Write(r.Workspace+"/file", "a\nb\nc\n")
	r.agent.Call("fs/read_text_file", obj{"path": r.Workspace + "/file", "line": 2, "limit": 1}).Want(t, "result.content", "b\n")
	r.agent.Call("fs/read_text_file", obj{"path": r.Workspace + "/missing"}).Want(t, "error.code", "-32002")

	created := r.agent.Call("terminal/create", obj{"command": "printf $A; sleep 600", "env": []obj{{"name": "A", "value": "éend"}}, "outputByteLimit": 4})
	terminal := obj{"terminalId": created.Get("result.terminalId"), "type": "terminal"}
	kit.Eventually(t, "its output", func() bool {
		return r.agent.Call("terminal/output", terminal).Get("result") == `{"output":"end","truncated":true}`
	})
	r.agent.Send(obj{"method": "session/update", "params": obj{"update": obj{"sessionUpdate": "tool_call", "toolCallId": "t", "content": []obj{terminal}}}})
	r.update("tool_call").Want(t, "params.update.content.0.content.text", "~end")
	waiting := r.agent.Ask("terminal/wait_for_exit", terminal)
	r.agent.Send(obj{"method": "$/cancel_request", "params": obj{"requestId": waiting}})
	r.agent.Answer(waiting).Want(t, "error.code", "-32800")
	r.agent.Call("terminal/kill", terminal)
	r.agent.Call("terminal/output", terminal).Want(t, "result.exitStatus.exitCode", "137")
	r.update("tool_call_update").Want(t, "params.update.toolCallId", "t")
	r.agent.Call("terminal/release", terminal)
	r.agent.Call("terminal/output", terminal).Want(t, "error.code", "-32002")
}

func TestBadInputIsAnsweredAndTheUnknownPasses(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	r.editor.SendBadInput()
	r.agent.SendBadInput()
	heard, answer := r.ask("_vendor/thing", obj{"a": 1}, obj{"b": 2})
	heard.Want(t, "params.a", "1")
	answer.Want(t, "result.b", "2")
	id := r.agent.Ask("session/request_permission", obj{"c": 3})
	r.editor.Await("method", "session/request_permission").Want(t, "params.c", "3")
	r.editor.Send(obj{"id": id, "error": obj{"code": 5, "message": "no", "data": 6}})
	r.agent.Answer(id).Want(t, "error.data", "6")
}

func TestTheEndOfInputWaitsForAnswers(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), 1)
	id := r.editor.Ask("session/prompt", nil)
	r.editor.CloseInput()
	r.agent.Call("session/request_permission", nil).Want(t, "error.message", "~gone")
	r.agent.Send(obj{"id": id, "result": obj{"stopReason": "cancelled"}})
	r.editor.Answer(id).Want(t, "result.stopReason", "cancelled")
	if status := r.editor.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestAnAgentThatDiesFailsItsRequests(t *testing.T) {
	c := client.Start(t, kit.NewWorld(t, kit.Self()).Command("acp", "--", "sh", "-c", "sleep 600 & read -r _; exit 7"))
	c.Call("initialize", nil).Want(t, "error.message", "~status 7")
	if status := c.Wait(); status != 1 {
		t.Errorf("exit status %d", status)
	}
}

func TestAdditionalDirectoriesAreWritable(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Home+"/.claude/settings.json", `{"permissions":{"additionalDirectories":["`+w.Outside+`"]}}`)
	start(t, w, 1).mayWrite(w.Outside, true)
}
