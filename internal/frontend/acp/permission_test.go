package acp_test

import (
	"testing"

	"github.com/usher/usher/internal/test/kit"
)

func TestARequestIsTheEditorsToAnswerAndNotTheAgents(t *testing.T) {
	for version, title := range map[int]string{1: "params.toolCall.title", 2: "params.title"} {
		r := start(t, kit.NewWorld(t, kit.Self()), version)
		r.ask("session/prompt", obj{"sessionId": "s", "prompt": []obj{text("go on")}}, obj{})
		request := func() (terminal, id string) {
			terminal = r.agent.Call("terminal/create", obj{"command": "usher", "args": []string{"add-dir", r.Outside}}).Get("result.terminalId")
			asked := r.editor.Await("method", "session/request_permission")
			return terminal, asked.Want(t, "params.sessionId", "s", title, "~write in "+r.Outside, "params.options.1.kind", "allow_always").Get("id")
		}
		choose := func(id, option string) obj {
			return obj{"id": id, "result": obj{"outcome": obj{"outcome": "selected", "optionId": option}}}
		}

		terminal, id := request()
		r.agent.Send(choose(id, "once"))
		r.mayWrite(r.Outside, false)
		r.Must("deny", "1")
		r.editor.Await("method", "$/cancel_request").Want(t, "params.requestId", id)
		r.agent.Call("terminal/wait_for_exit", obj{"terminalId": terminal}).Want(t, "result.exitCode", "1")

		terminal, id = request()
		r.editor.Send(choose(id, "once"))
		r.agent.Call("terminal/wait_for_exit", obj{"terminalId": terminal}).Want(t, "result.exitCode", "0")
		r.mayWrite(r.Outside, true)
	}
}
