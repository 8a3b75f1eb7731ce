package main

import (
	"encoding/json"
	"fmt"
	"time"
)

// These works grow by the number of commands that one sandbox runs, which
// shows whether each leaves something behind.

func execInSandbox(w *world, commands int) ([]row, error) {
	var t []samples
	used, err := w.inSandbox(nil, func(inside prefix) (err error) {
		if err = w.checkConfining(inside, bubblewrap(w.workspace)); err == nil {
			t, err = race(commands, w.spawn(inside), w.spawn(bubblewrap(w.workspace)))
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	r := compare("`exec` in a running sandbox, each of "+count(commands, "command"), t[0].median(), bare, t[1].median(), 1.3)
	return []row{r.costing(t[0].median()*time.Duration(commands), used)}, nil
}

func runThroughServe(w *world, commands int) ([]row, error) {
	server, err := w.start(w.usher, "serve", "--name", "bench")
	if err != nil {
		return nil, err
	}
	defer server.stop()
	id := 0
	request := func() error {
		id++
		line, err := server.ask(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"command/run","params":{"argv":["/bin/true"]}}`, id))
		if err != nil {
			return err
		}
		var reply struct{ Result *struct{ ExitCode int } }
		if json.Unmarshal([]byte(line), &reply) != nil || reply.Result == nil || reply.Result.ExitCode != 0 {
			return fmt.Errorf("command/run answered %s", line)
		}
		return nil
	}
	t, err := race(commands, timed(request), w.spawn(nil))
	if err != nil {
		return nil, err
	}
	used, err := w.usherMemory()
	if err != nil {
		return nil, err
	}
	r := compare("`command/run` through `serve`, each of "+count(commands, "command"), t[0].median(), "an unconfined spawn", t[1].median(), 2)
	return []row{r.costing(t[0].median()*time.Duration(commands), used)}, w.checkConfining(prefix{w.usher, "exec", "bench", "--"})
}
