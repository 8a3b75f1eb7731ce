package drive

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"strconv"

	"github.com/usher/usher/internal/frontend/rpc"
)

// A client makes one JSON-RPC request at a time.
type client struct {
	*process
	conn   *rpc.Conn
	lastID int
}

func newClient(p *process, from io.Reader, to io.Writer) *client {
	return &client{process: p, conn: rpc.NewConn(from, to)}
}

func startClient(l Launch, frontEnd string, more ...string) (*client, error) {
	p, err := start(l.Usher(l.args(frontEnd, more...)...))
	if err != nil {
		return nil, err
	}
	return newClient(p, p.out, p.in), nil
}

func (c *client) close() {
	c.conn.Close()
	c.process.close()
}

// call decodes the answer into result, unless that is nil.
func (c *client) call(method string, params, result any) error {
	encoded, err := json.Marshal(params)
	if err != nil {
		return err
	}
	c.lastID++
	id := strconv.Itoa(c.lastID)
	c.conn.Send(rpc.Message{ID: json.RawMessage(id), Method: method, Params: encoded})
	for {
		m, err := c.conn.Receive(context.Background()) // the front end's own context ends it
		switch {
		case err != nil:
			return c.broken(err)
		case m.ID == nil:
		case m.Method != "":
			return fmt.Errorf("the front end passed %s on to its client, outside the sandbox", m.Method)
		case m.Error != nil:
			return m.Error
		case string(m.ID) != id:
		case result == nil:
			return nil
		default:
			return json.Unmarshal(m.Result, result)
		}
	}
}

// texts are params whose members are all strings.
type texts map[string]string

type streams struct{ Stdout, Stderr, Encoding string }

func (s streams) String() string {
	if s.Encoding == "" {
		return s.Stdout + s.Stderr
	}
	stdout, _ := base64.StdEncoding.DecodeString(s.Stdout) // damage shows as a wrong answer
	stderr, _ := base64.StdEncoding.DecodeString(s.Stderr)
	return string(stdout) + string(stderr)
}

func shArgv(script string) []string { return []string{"sh", "-c", script} }
