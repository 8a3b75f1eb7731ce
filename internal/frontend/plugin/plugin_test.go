package plugin_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
	"github.com/usher/usher/internal/test/kit/client"
)

type obj = client.Object

// A rig has the test play a plugin of usher serve.
type rig struct {
	serve, plugin *client.Client
	token         string
}

func start(t *testing.T, w *kit.World, first string) rig {
	script := `cd "$USHER_WORKSPACE"; ` + first + `; echo "{\"token\":\"$DEEPCODE_PLUGIN_TOKEN\"}" >hears; ` + client.Puppet
	manifest, _ := json.Marshal(obj{"name": "puppet", "version": "1", "command": []string{"sh", "-c", script}})
	w.Write(w.Home+"/plugin/plugin.json", string(manifest))
	r := rig{plugin: client.NewPuppet(t, w.Workspace), serve: client.Start(t, w.Command("serve", "--plugin", w.Home+"/plugin"))}
	r.token = r.plugin.Await().Get("token")
	return r
}

func (r rig) call(method string, params obj) client.Message {
	params["token"] = r.token
	return r.plugin.Call(method, params)
}

func TestAddedDirectoriesReachThePluginAndItsBridge(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		for _, granted := range []bool{false, true} {
			w := kit.NewWorld(t, user)
			if granted {
				w.Write(w.Home+"/.deepcode/settings.json", fmt.Sprintf(`{"permissions":{"additionalDirectories":[%q]}}`, w.Outside))
			}
			r := start(t, w, "touch "+w.Outside+"/itself")
			r.call("bash", obj{"command": "touch " + w.Outside + "/bash"})
			wrote := r.call("fs_write", obj{"path": w.Outside + "/file", "content": "text"})
			read := r.call("fs_read", obj{"path": w.Outside + "/file"})
			for _, name := range []string{"itself", "bash", "file"} {
				if _, err := os.Stat(w.Outside + "/" + name); (err == nil) != granted {
					t.Errorf("granted is %v, but for %s: %v", granted, name, err)
				}
			}
			if granted {
				wrote.Want(t, "result.ok", "true")
				read.Want(t, "result", "     1\ttext\n")
			} else {
				wrote.Want(t, "error.code", "-32000", "error.message", "~usher add-dir")
				read.Want(t, "error.code", "-32000")
			}
		}
	})
}

func TestFetchObeysThePolicy(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s", r.Method, body)
	}))
	defer site.Close()
	r := start(t, kit.NewWorld(t, kit.Self()), ":")
	r.call("fetch", obj{"url": site.URL}).Want(t, "error.code", "-32000", "error.message", "~allow-host")
	r.serve.Call("hosts/add", obj{"host": strings.TrimPrefix(site.URL, "http://")})
	r.call("fetch", obj{"url": site.URL}).Want(t, "result", "GET ")
	r.call("fetch", obj{"url": site.URL, "method": "post", "body": "b"}).Want(t, "result", "POST b")
	r.call("fetch", obj{"url": "file:///etc/passwd"}).Want(t, "error.code", "-32000")
}

func TestBadRequestsAreAnsweredAndServingGoesOn(t *testing.T) {
	r := start(t, kit.NewWorld(t, kit.Self()), ":")
	r.plugin.SendBadInput()
	r.plugin.Call("bash", obj{"command": "true", "token": "wrong"}).Want(t, "error.code", "-32001")
	r.plugin.Call("log", nil).Want(t, "error.code", "-32001")
	r.call("dirs/add", obj{"path": "/"}).Want(t, "error.code", "-32601")
	r.call("fs_write", obj{"path": "file"}).Want(t, "error.code", "-32000")
	r.call("bash", obj{"command": "printf a; printf b >&2; exit 3"}).Want(t, "result", `{"stdout":"a","stderr":"b","exitCode":3}`)
	r.call("log", obj{"msg": "one\x1b\ntwo"}).Want(t, "result.ok", "true")
	if log := r.serve.Stderr(); log != "plugin puppet: one\nplugin puppet: two\n" {
		t.Errorf("logged %q", log)
	}
}

func TestANodePluginIsAskedToStopAndThenKilled(t *testing.T) {
	agents.Tool(t, "node")
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Outside+"/plugin.json", `{"name":"notes","version":"1.0.0"}`)
	w.Write(w.Outside+"/index.js", `process.on("SIGTERM", () => console.error("asked to stop"));
setInterval(() => {}, 1000);
console.log(JSON.stringify({id: 1, method: "fs_write", params: {token: process.env.DEEPCODE_PLUGIN_TOKEN, path: "ready", content: ""}}));`)
	cmd := w.Command("run", "--plugin", w.Outside, "--", "sh", "-c", "until [ -e ready ]; do sleep 0.05; done")
	cmd.Env = append(cmd.Env, agents.Path())
	if c := client.Start(t, cmd); c.Wait() != 0 || !strings.Contains(c.Stderr(), "plugin notes: asked to stop") {
		t.Error("the plugin did not run until it was stopped")
	}
}

func TestABrokenPluginStopsTheLaunch(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	for manifest, want := range map[string]string{
		`{"name":"a"`:                "plugin.json: line 1",
		`{"name":"a","version":"1"}`: "nothing to start",
		`{"name":"a","version":"1","command":["no-such-program"]}`: "not found",
	} {
		w.Write(w.Outside+"/plugin.json", manifest)
		if r := w.Run("serve", "--plugin", w.Outside); r.Code != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v", manifest, r)
		}
	}
}
