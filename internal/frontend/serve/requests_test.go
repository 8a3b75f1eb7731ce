package serve_test

import "testing"

func TestASubscribedClientAnswersRequests(t *testing.T) {
	w, c := start(t)
	ask := sh(`usher add-dir "$1" --reason 'to write' && touch "$1/made"`, w.Outside)
	c.Call("command/run", ask).Want(t, "result.exitCode", "1", "result.stderr", "~nobody is attached")
	id := c.Call("requests/list", nil).Want(t, "result.requests.0.kind", "write", "result.requests.0.title", "write in "+w.Outside).Get("result.requests.0.id")
	c.Call("requests/deny", obj{"id": id}).Want(t, "result.message", "~Denied")
	c.Call("requests/approve", obj{"id": id}).Want(t, "error.message", "~no request")

	c.Call("requests/subscribe", nil)
	running := c.Ask("command/run", ask)
	id = c.Await("method", "requests/new").Want(t, "params.target", w.Outside, "params.reason", "to write").Get("params.id")
	c.Call("requests/approve", obj{"id": id}).Want(t, "result.message", "~In force now")
	c.Await("method", "requests/closed").Want(t, "params.id", id)
	c.Answer(running).Want(t, "result.exitCode", "0")
	if !w.Exists(w.Outside, "made") {
		t.Error("the command did not go on")
	}
}

func TestReadingAndPortsAreGrantedLive(t *testing.T) {
	w, c := start(t)
	c.Call("dirs/add", obj{"path": w.Outside, "readOnly": true})
	c.Call("command/run", sh(`ls "$1" && ! touch "$1/made"`, w.Outside)).Want(t, "result.exitCode", "0")
	c.Call("ports/forward", obj{"port": "9:4009", "noSave": true}).Want(t, "result.message", "~In force now")
	c.Call("command/run", sh(`grep -q ':0FA9 ' /proc/net/tcp`)).Want(t, "result.exitCode", "0")
	c.Call("policy/why", obj{"access": "env", "target": "AWS_PROFILE"}).Want(t, "result.allowed", "false", "result.hint", "~--env AWS_PROFILE")
}
