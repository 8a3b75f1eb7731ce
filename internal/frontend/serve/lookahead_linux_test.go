package serve_test

import (
	"strings"
	"testing"
)

func TestARevokeOvertakesAWriteThatACommandHasStopped(t *testing.T) {
	w, c := start(t)
	c.Call("dirs/add", obj{"path": w.Outside}).Want(t, "error", "")
	c.Call("command/start", sh(`echo ready; while :; do for p in /proc/[0-9]*; do
		read -r line 2>/dev/null <$p/cmdline; case $line in *_[_]file*) kill -STOP ${p#/proc/}; exit; esac
	done; done`))
	c.Await("method", "command/output")
	write := c.Ask("fs/write", obj{"path": "large", "content": strings.Repeat("x", 4<<20)})
	c.Call("dirs/remove", obj{"path": w.Outside}).Want(t, "result.message", "~Removed")
	c.Call("command/run", sh("kill -CONT -1"))
	c.Answer(write).Want(t, "result.bytes", "4194304")
}

func TestWritesAndRevokesKeepTheirOrder(t *testing.T) {
	w, c := start(t)
	file := w.Outside + "/file"
	c.Ask("dirs/add", obj{"path": w.Outside})
	c.Ask("fs/write", obj{"path": file, "content": "first"})
	c.Ask("fs/write", obj{"path": file, "content": "second"})
	c.Call("command/run", sh(`cat "$1"`, file)).Want(t, "result.stdout", "second")
	c.Ask("dirs/remove", obj{"path": w.Outside})
	c.Call("fs/write", obj{"path": file, "content": "late"}).Want(t, "error.code", "-32000")
}
