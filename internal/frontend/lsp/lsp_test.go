package lsp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

func frame(body string) string { return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body) }

func call(id int, method, params string) string {
	return frame(fmt.Sprintf("{\n\"jsonrpc\": \"2.0\", \"id\": %d, \"method\": %q, \"params\": %s}", id, method, params))
}

func notify(method, params string) string {
	return frame(fmt.Sprintf(`{"jsonrpc": "2.0", "method": %q, "params": %s}`, method, params))
}

func command(id int, name, argument string) string {
	return call(id, "workspace/executeCommand", fmt.Sprintf(`{"command": %q, "arguments": [%s]}`, name, argument))
}

// next reads one message from the server, and sums it up in a line.
func next(in *bufio.Reader) (string, error) {
	var length int
	if _, err := in.Peek(1); err != nil {
		return "", err
	}
	if _, err := fmt.Fscanf(in, "Content-Length: %d\r\n\r\n", &length); err != nil {
		return "", err
	}
	body := make([]byte, length)
	var m rpc.Message
	if _, err := io.ReadFull(in, body); err != nil {
		return "", err
	}
	if err := json.Unmarshal(body, &m); err != nil {
		return "", err
	}
	content := string(m.Result) + string(m.Params)
	if m.Error != nil {
		content = fmt.Sprintf("error %d %s", m.Error.Code, m.Error.Message)
	}
	return string(m.ID) + m.Method + " " + content, nil
}

// converse serves the input with settings that let no sandbox open.
func converse(t *testing.T, input string) (replies []string, served error) {
	config := Config{Settings: request(), Open: func(string) (*sandbox.Sandbox, func(), error) {
		return nil, nil, errors.New("the settings are broken")
	}}
	var out bytes.Buffer
	served = Serve(t.Context(), config, strings.NewReader(input), &out)
	for in := bufio.NewReader(&out); ; {
		reply, err := next(in)
		if errors.Is(err, io.EOF) {
			return replies, served
		} else if err != nil {
			t.Fatal(err)
		}
		replies = append(replies, reply)
	}
}

// expect checks the replies, less those that initialize brings.
func expect(t *testing.T, input string, want ...string) {
	t.Helper()
	got, err := converse(t, call(0, "initialize", "{}")+input)
	got = slices.DeleteFunc(got, func(reply string) bool { return strings.HasPrefix(reply, "0 {") || strings.HasPrefix(reply, "window/") })
	same := err == nil && len(got) == len(want)
	for i := 0; same && i < len(want); i++ {
		same = strings.HasPrefix(got[i], want[i])
	}
	if !same {
		t.Errorf("got %v and:\n%.2000s\nwant:\n%s", err, strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func TestDiagnosticsFollowEditsWhileNoSandboxCanOpen(t *testing.T) {
	const uri = `"uri":"file:///my%20app/.usher/settings.json"`
	const published = "textDocument/publishDiagnostics {" + uri
	expect(t, notify("textDocument/didOpen", `{"textDocument": {`+uri+`, "version": 1, "text": "[]"}}`)+
		command(1, runCommand, `{"argv": ["true"]}`)+
		notify("textDocument/didChange", `{"textDocument": {`+uri+`, "version": 2}, "contentChanges": [{"text": "{}"}]}`)+
		notify("textDocument/didClose", `{"textDocument": {`+uri+`}}`),
		published+`,"version":1,"diagnostics":[{"range"`,
		"1 error -32000 the settings are broken",
		published+`,"version":2,"diagnostics":[]`,
		published+`,"diagnostics":[]`)
}

var badInput = map[string]string{
	frame("{oops"):                                        "null error -32700",
	frame("[]"):                                           "null error -32600",
	frame(`{"id": 1, "result": 1}`):                       "null error -32600",
	call(1, "textDocument/hover", "{}"):                   "1 error -32601",
	call(1, "initialize", "{}"):                           "1 error -32600",
	command(1, "usher.escape", ""):                        "1 error -32602 unknown command",
	command(1, runCommand, `{"args": []}`):                "1 error -32602",
	command(1, addDirCommand, `"/a"`):                     "1 error -32602",
	command(1, explainCommand, "{}, {}"):                  "1 error -32602",
	notify("textDocument/didOpen", `{"textDocument": 1}`): "null error -32602",
	"Content-Length: many\r\n\r\n{}":                      "null error -32600 Content-Length must be",
	"Content-Length: -1\r\n\r\n":                          "null error -32600 Content-Length must be",
	"Content-Length: 99999999999\r\n\r\n{}":               "null error -32600 Content-Length must be",
	"Content-Type: text/plain\r\n\r\n{}":                  "null error -32600 each message needs",
	`{"id": 1, "method": "shutdown"}` + "\n":              "null error -32600 each message needs",
	"Content-Length: 3\r\n\r\n" + `{"id": 1}`:             "null error -32700",
}

func TestBadInputGetsAnErrorAndServingGoesOn(t *testing.T) {
	last := notify("$/unknown", "[]") + call(9, "shutdown", "null")
	for input, want := range badInput {
		expect(t, input+last, want, "9 null")
	}
	huge := `"` + strings.Repeat("x", rpc.MaxMessage) + `"`
	expect(t, call(1, "workspace/executeCommand", huge)+last, "1 error -32600 the message is over the limit of 16 MiB", "9 null")
}

func TestLifecycle(t *testing.T) {
	got, err := converse(t, command(1, explainCommand, "")+notify("exit", "null"))
	if err == nil || len(got) != 1 || !strings.HasPrefix(got[0], "1 error -32002") {
		t.Errorf("before initialize: %v, %v", got, err)
	}
	expect(t, call(1, "shutdown", "null")+command(2, explainCommand, "")+notify("exit", "null")+call(3, "unread", "null"),
		"1 null", "2 error -32600")
}

func FuzzServe(f *testing.F) {
	for input := range badInput {
		f.Add(input, "{}")
	}
	f.Add("", "\ufeffsandbox:\r  trust: 😀")
	f.Fuzz(func(t *testing.T, input, text string) {
		_, _ = converse(t, call(0, "initialize", "{}")+input) // fails on a reply that is not well framed
		for _, path := range []string{"/w/.usher/settings.json", "/w/a.seat.yaml"} {
			for _, d := range diagnose(request(), path, text) {
				if from, to := d.Range.Start, d.Range.End; to.Line < from.Line || to.Line == from.Line && to.Character < from.Character || d.Severity == 0 {
					t.Fatalf("bad diagnostic %+v", d)
				}
			}
		}
	})
}
