package rpc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usher/usher/internal/test/kit/client"
)

// serve answers "echo" with its params, and "hold" when it is cancelled.
func serve(t *testing.T, running *atomic.Int32) *client.Client {
	requests, in := io.Pipe()
	out, replies := io.Pipe()
	conn := NewConn(requests, replies)
	calls := NewCalls(conn)
	go func() {
		for m, err := conn.Receive(t.Context()); err == nil; m, err = conn.Receive(t.Context()) {
			switch m.Method {
			case "hold":
				calls.Go(t.Context(), m, func(ctx context.Context) (any, error) {
					if running.Add(1) > MaxRunning {
						t.Error("too many requests run at once")
					}
					<-ctx.Done()
					running.Add(-1)
					return nil, ctx.Err()
				})
			case "cancel":
				calls.Cancel(m.Params)
			default:
				conn.Reply(m.ID, m.Params, nil)
			}
		}
	}()
	t.Cleanup(func() { in.Close() })
	return client.New(t, out, in)
}

func TestBadInputIsAnsweredAndServingGoesOn(t *testing.T) {
	c := serve(t, nil)
	c.SendBadInput()
	c.Line("\uFEFF" + `{"id":"windows","method":"echo","params":{"a":"<b>"}}` + "\r\n\n")
	c.Await("id", "windows").Want(t, "result.a", "<b>", "jsonrpc", "2.0")
}

func TestAFullBacklogIsRefusedAndCanStillBeCancelled(t *testing.T) {
	c := serve(t, new(atomic.Int32))
	for range maxPending {
		c.Ask("hold", nil)
	}
	c.Call("hold", nil).Want(t, "error.code", "-32005", "error.message", "~1024")
	c.Line(`{"id":7,"method":"hold"}`)
	c.Answer(7).Want(t, "error.code", "-32600")
	for _, id := range []int{1, maxPending} {
		c.Send(client.Object{"method": "cancel", "params": id})
		c.Answer(id).Want(t, "error.code", "-32800")
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestALongLineIsNotHeld(t *testing.T) {
	lines := NewLineReader(io.MultiReader(io.LimitReader(endless{}, 40*MaxMessage), strings.NewReader("\nnext")))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	if _, err := lines.Next(); !errors.Is(err, ErrTooLong) {
		t.Fatal(err)
	}
	if line, _ := lines.Next(); string(line) != "next" {
		t.Fatalf("after it came %.20q", line)
	}
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > MaxMessage*5/4 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestTheLimitIsExact(t *testing.T) {
	full := strings.Repeat("x", MaxMessage)
	lines := NewLineReader(strings.NewReader(full + "\n" + full + "x\nnext\n"))
	if line, err := lines.Next(); err != nil || len(line) != MaxMessage {
		t.Errorf("at the limit: %d bytes, %v", len(line), err)
	}
	if _, err := lines.Next(); !errors.Is(err, ErrTooLong) {
		t.Errorf("over the limit: %v", err)
	}
	if line, _ := lines.Next(); string(line) != "next" {
		t.Errorf("after it came %.20q", line)
	}
}

func TestALongResponseFailsItsRequest(t *testing.T) {
	conn := NewConn(strings.NewReader(`{"id":4,"result":"`+strings.Repeat("x", MaxMessage)+`"}`), io.Discard)
	m, err := conn.Receive(t.Context())
	if err != nil || string(m.ID) != "4" || m.Error == nil {
		t.Errorf("got %+v, %v", m, err)
	}
}

func FuzzConn(f *testing.F) {
	for _, seed := range []string{`{"id":1,"method":"a","params":{}}`, `{"id":null,"error":{"code":1}}`, `{"id":"a","result":null}`, `[1]`, "null\n7\n{"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		var out bytes.Buffer
		conn := NewConn(bytes.NewReader(input), &out)
		for m, err := conn.Receive(t.Context()); !errors.Is(err, io.EOF); m, err = conn.Receive(t.Context()) {
			if err != nil {
				t.Fatal(err)
			}
			conn.Send(m)
		}
		conn.Flush()
		for line := range bytes.Lines(out.Bytes()) {
			if !json.Valid(line) {
				t.Errorf("sent %q", line)
			}
		}
		if id := head(input).ID; id != nil && !json.Valid(id) {
			t.Errorf("recovered the id %q", id)
		}
	})
}
