// Package client drives a front end that speaks JSON-RPC, one message per line. It
// shares no code with the front ends, so it sees what any other client would.
package client

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
)

// An Object is the params of a message.
type Object map[string]any

// A Message is a line from the front end.
type Message string

// Get returns the value at a dotted path of names and indexes: a string as it
// is, anything else as JSON, and "" if it is absent.
func (m Message) Get(path string) string {
	raw := json.RawMessage(m)
	for step := range strings.SplitSeq(path, ".") {
		var members map[string]json.RawMessage
		var items []json.RawMessage
		if i, err := strconv.Atoi(step); err == nil && json.Unmarshal(raw, &items) == nil && i < len(items) {
			raw = items[i]
		} else if json.Unmarshal(raw, &members) == nil {
			raw = members[step]
		} else {
			return ""
		}
	}
	text := string(raw)
	if strings.HasPrefix(text, `"`) {
		_ = json.Unmarshal(raw, &text) // it was just parsed
	}
	return text
}

// Want takes pairs of path and value, and fails the test unless each is there.
// A value that starts with ~ need only be contained.
func (m Message) Want(t testing.TB, pairs ...string) Message {
	t.Helper()
	for pair := range slices.Chunk(pairs, 2) {
		got := m.Get(pair[0])
		if part, loose := strings.CutPrefix(pair[1], "~"); got != pair[1] && (!loose || !strings.Contains(got, part)) {
			t.Fatalf("%s is %.300q, want %.300q in %.2000s", pair[0], got, pair[1], m)
		}
	}
	return m
}

// A Client is one end of a connection.
type Client struct {
	t      testing.TB
	in     io.WriteCloser
	lines  chan Message
	unread []Message
	lastID int

	cmd    *exec.Cmd
	stderr string // a file
}

// New returns a client that reads from out and writes to in.
func New(t testing.TB, out io.Reader, in io.WriteCloser) *Client {
	c := &Client{t: t, in: in, lines: make(chan Message, 1<<14)}
	go func() {
		defer close(c.lines)
		lines := bufio.NewScanner(out)
		lines.Buffer(nil, 64<<20)
		for lines.Scan() {
			c.lines <- Message(lines.Text())
		}
	}()
	return c
}

// Start starts a front end, which ends with the test at the latest.
func Start(t testing.TB, cmd *exec.Cmd) *Client {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	in, err := cmd.StdinPipe()
	check(err)
	out, stdout, err := os.Pipe()
	check(err)
	defer stdout.Close()
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	check(err)
	defer stderr.Close()
	cmd.Stdout, cmd.Stderr = stdout, stderr
	check(cmd.Start())
	c := New(t, out, in)
	c.cmd, c.stderr = cmd, stderr.Name()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt) // it may have ended
		c.Wait()
		out.Close()
		if t.Failed() {
			t.Logf("the front end's standard error:\n%s", c.Stderr())
		}
	})
	return c
}

// Stderr returns what the front end has written there so far.
func (c *Client) Stderr() string {
	text, _ := os.ReadFile(c.stderr)
	return string(text)
}

// CloseInput ends the front end's input.
func (c *Client) CloseInput() { c.in.Close() }

// Wait returns the front end's exit status.
func (c *Client) Wait() int {
	defer time.AfterFunc(kit.Patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	_ = c.cmd.Wait() // the status tells
	return c.cmd.ProcessState.ExitCode()
}

// Line sends any text as a line.
func (c *Client) Line(text string) {
	c.t.Helper()
	if _, err := fmt.Fprintln(c.in, text); err != nil {
		c.t.Fatal(err)
	}
}

// Send sends a message with these members.
func (c *Client) Send(message Object) {
	c.t.Helper()
	message["jsonrpc"] = "2.0"
	line, err := json.Marshal(message)
	if err != nil {
		c.t.Fatal(err)
	}
	c.Line(string(line))
}

// Ask sends a request, and returns its ID.
func (c *Client) Ask(method string, params Object) int {
	c.t.Helper()
	c.lastID++
	c.Send(Object{"id": c.lastID, "method": method, "params": params})
	return c.lastID
}

// Answer waits for the response to a request.
func (c *Client) Answer(id int) Message {
	c.t.Helper()
	return c.Await("id", strconv.Itoa(id), "method", "")
}

// Call sends a request and waits for the response.
func (c *Client) Call(method string, params Object) Message {
	c.t.Helper()
	return c.Answer(c.Ask(method, params))
}

// Await takes the oldest message that has these pairs of path and value.
func (c *Client) Await(pairs ...string) Message {
	c.t.Helper()
	deadline := time.After(kit.Patience)
	for i := 0; ; i++ {
		if i == len(c.unread) {
			select {
			case m, open := <-c.lines:
				if !open {
					c.t.Fatalf("the output ended with no %q; unread: %.1000s", pairs, c.unread)
				}
				c.unread = append(c.unread, m)
			case <-deadline:
				c.t.Fatalf("no %q arrived; unread: %.1000s", pairs, c.unread)
			}
		}
		m, fits := c.unread[i], true
		for pair := range slices.Chunk(pairs, 2) {
			fits = fits && m.Get(pair[0]) == pair[1]
		}
		if fits {
			c.unread = slices.Delete(c.unread, i, i+1)
			return m
		}
	}
}

// SendBadInput sends what no front end may take, and checks each refusal.
func (c *Client) SendBadInput() {
	c.t.Helper()
	for _, bad := range []struct{ line, id, code string }{
		{`{"jsonrpc":`, "null", "-32700"},
		{"\xff\x00", "null", "-32700"},
		{`[{"jsonrpc":"2.0","id":1,"method":"x"}]`, "null", "-32600"},
		{`{"jsonrpc":"2.0","id":{},"method":"x"}`, "null", "-32600"},
		{`{"jsonrpc":"2.0","id":"bare"}`, "bare", "-32600"},
		{`{"jsonrpc":"1.0","id":"old","method":"x"}`, "old", "-32600"},
		{`{"jsonrpc":"2.0","id":"long","method":"x","params":"` + strings.Repeat("x", 17<<20) + `"}`, "long", "-32600"},
	} {
		c.Line(bad.line)
		c.Await("id", bad.id).Want(c.t, "error.code", bad.code)
	}
}

// Puppet is a shell script that joins its standard streams to two named pipes
// in its directory, so that a test can play a program inside a sandbox.
const Puppet = `cat says & exec cat >hears`

// NewPuppet makes those pipes, and returns the client that plays the program.
func NewPuppet(t testing.TB, dir string) *Client {
	t.Helper()
	var pipes []*os.File
	for _, name := range []string{"hears", "says"} {
		path := filepath.Join(dir, name)
		if err := exec.Command("mkfifo", "-m", "666", path).Run(); err != nil {
			t.Fatal(err)
		}
		pipe, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { pipe.Close() })
		pipes = append(pipes, pipe)
	}
	return New(t, pipes[0], pipes[1])
}
