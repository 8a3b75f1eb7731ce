package mcp_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/client"
)

type obj = client.Object

const said = "result.content.0.text"

type session struct{ *client.Client }

func start(t *testing.T, w *kit.World) session {
	c := client.Start(t, w.Command("mcp"))
	c.Call("initialize", obj{"protocolVersion": "2025-06-18", "capabilities": obj{}, "clientInfo": obj{"name": "test", "version": "1"}}).
		Want(t, "result.serverInfo.name", "usher")
	c.Send(obj{"method": "notifications/initialized"})
	return session{c}
}

func (s session) ask(tool string, args obj) int {
	return s.Ask("tools/call", obj{"name": tool, "arguments": args})
}

func (s session) use(tool string, args obj) client.Message { return s.Answer(s.ask(tool, args)) }

func TestEveryToolObeysThePolicyAndALiveGrant(t *testing.T) {
	kit.ForEachUser(t, func(t *testing.T, user kit.User) {
		w := kit.NewWorld(t, user)
		file := w.Outside + "/notes.txt"
		w.Write(file, "old words\n")
		s := start(t, w)
		uses := []struct {
			tool string
			args obj
			want string
		}{
			{"Read", obj{"file_path": file}, "1\told words"},
			{"Glob", obj{"pattern": "*.txt", "path": w.Outside}, file},
			{"Grep", obj{"pattern": "OLD", "-i": true, "path": w.Outside}, file},
			{"Edit", obj{"file_path": file, "old_string": "old", "new_string": "new"}, "1 replaced"},
			{"Write", obj{"file_path": w.Outside + "/made", "content": "more\n"}, "Wrote"},
			{"Bash", obj{"command": "cd " + w.Outside + " && cat made >> notes.txt && echo done"}, "done"},
		}
		for _, u := range uses {
			s.use(u.tool, u.args).Want(t, "result.isError", "true")
		}
		s.use("Write", uses[4].args).Want(t, said, "~usher add-dir "+w.Outside, said, "~ask the user")
		w.Run("add-dir", w.Outside)
		for _, u := range uses {
			s.use(u.tool, u.args).Want(t, "result.isError", "", said, "~"+u.want)
		}
		if content, _ := os.ReadFile(file); string(content) != "new words\nmore\n" {
			t.Errorf("the file holds %q", content)
		}
		s.use("Permissions", nil).Want(t, said, "~"+w.Outside)
	})
}

func TestTheModelCannotWidenThePolicy(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	grant := fmt.Sprintf(`{"permissions":{"additionalDirectories":[%q]}}`, w.Outside)
	s := start(t, w)
	s.use("Write", obj{"file_path": "~/.config/usher/settings.json", "content": grant})
	s.use("Write", obj{"file_path": ".usher/settings.json", "content": grant})
	s.use("Bash", obj{"command": "/add-dir " + w.Outside})
	s.use("Bash", obj{"command": kit.Binary(t) + " add-dir " + w.Outside})
	for _, s := range []session{s, start(t, w)} {
		s.use("Write", obj{"file_path": w.Outside + "/file", "content": ""}).Want(t, "result.isError", "true")
	}
}

func TestBash(t *testing.T) {
	s := start(t, kit.NewWorld(t, kit.Self()))
	s.use("Bash", obj{"command": `echo a; printf 'b\377' >&2; exit 3`}).Want(t, said, "a\nb\uFFFD\nExit code 3", "result.isError", "true")
	s.use("Bash", obj{"command": "sleep 600", "timeout": 50}).Want(t, said, "~Timed out")
	s.use("Bash", obj{"command": "touch /usr/file"}).Want(t, said, "~usher: cannot write /usr/file")
	s.use("Bash", obj{"command": "curl -s http://denied.invalid"}).Want(t, said, "~usher allow-host denied.invalid", said, "~ask the user")
	if text := s.use("Bash", obj{"command": "seq 1000000"}).Want(t, said, "~bytes are left out", said, "~\n1000000\n").Get(said); len(text) > 33<<10 {
		t.Errorf("got %d bytes", len(text))
	}
}

func TestBackgroundCommandsAndCancellation(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	s := start(t, w)
	const daemon = `(setsid flock lock sh -c 'echo up; touch held; exec sleep 600' &); sleep 600`
	held := func() bool { _, err := os.Stat(w.Workspace + "/held"); return err == nil }
	gone := obj{"command": "flock -w 60 lock rm held"}

	words := strings.Fields(s.use("Bash", obj{"command": daemon, "run_in_background": true}).Get(said))
	id := words[len(words)-1]
	kit.Eventually(t, "its output", func() bool { return s.use("BashOutput", obj{"bash_id": id}).Get(said) == "up\nStill running" })
	kit.Eventually(t, "the daemon", held)
	s.use("KillShell", obj{"shell_id": id}).Want(t, said, "Exit code 137")
	s.use("Bash", gone).Want(t, "result.isError", "")

	request := s.ask("Bash", obj{"command": daemon})
	kit.Eventually(t, "the daemon", held)
	s.Send(obj{"method": "notifications/cancelled", "params": obj{"requestId": request}})
	s.use("Bash", gone).Want(t, "result.isError", "")
	s.CloseInput()
	if status := s.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
}

func TestEditsSentTogetherAreAllAnsweredAndKept(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Workspace+"/file", "abcdefgh")
	s := start(t, w)
	var ids []int
	for _, letter := range strings.Split("abcdefgh", "") {
		ids = append(ids, s.ask("Edit", obj{"file_path": "file", "old_string": letter, "new_string": strings.ToUpper(letter)}))
	}
	s.CloseInput()
	for _, id := range ids {
		s.Answer(id).Want(t, said, "~1 replaced")
	}
	if content, _ := os.ReadFile(w.Workspace + "/file"); string(content) != "ABCDEFGH" || s.Wait() != 0 {
		t.Errorf("the file holds %q", content)
	}
}

func TestBadInputIsAnsweredAndServingGoesOn(t *testing.T) {
	s := start(t, kit.NewWorld(t, kit.Self()))
	s.SendBadInput()
	s.Call("tools/make", nil).Want(t, "error.code", "-32601")
	s.use("AddDir", nil).Want(t, "error.code", "-32602")
	s.use("Write", obj{"file_path": "file"}).Want(t, said, "~content")
	s.use("Read", obj{"file_path": 7}).Want(t, "result.isError", "true")
	s.Line(`{"jsonrpc":"2.0","id":1.5,"method":"ping"}`)
	s.Await("id", "1.5").Want(t, "error.code", "-32600")
	s.Line(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":7}`)
	s.Line(`{"jsonrpc":"2.0","id":"stray","result":{}}`)
	s.Line(`{"jsonrpc":"2.0","id":"odd","method":"notifications/initialized"}`)
	s.Await("id", "odd")
	s.use("Bash", obj{"command": "echo alive"}).Want(t, said, "alive\n")
}

func TestTheOfficialClientReadsAnImage(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	const gif = "GIF89a\x01\x00\x01\x00"
	w.Write(w.Workspace+"/dot.gif", gif)
	s, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, nil).Connect(t.Context(), &sdk.CommandTransport{Command: w.Command("mcp")}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	result, err := s.CallTool(t.Context(), &sdk.CallToolParams{Name: "Read", Arguments: obj{"file_path": "dot.gif"}})
	if err != nil {
		t.Fatal(err)
	}
	if image, ok := result.Content[0].(*sdk.ImageContent); !ok || image.MIMEType != "image/gif" || string(image.Data) != gif {
		t.Errorf("got %+v", result.Content[0])
	}
}

func TestAdditionalDirectoriesAreWritable(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	w.Write(w.Home+"/.claude/settings.json", `{"permissions":{"additionalDirectories":["`+w.Outside+`"]}}`)
	start(t, w).use("Write", obj{"file_path": w.Outside + "/file", "content": ""})
	if !w.Exists(w.Outside, "file") {
		t.Error("the file was not made")
	}
}
