package rpc

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/test/kit/client"
)

func TestAPanicCostsOneRequest(t *testing.T) {
	requests, in := io.Pipe()
	defer in.Close()
	out, replies := io.Pipe()
	conn := NewConn(requests, replies)
	logged := make(chan *panics.Error, 2)
	conn.OnPanic = func(bug *panics.Error) { logged <- bug }
	calls := NewCalls(conn)
	go func() {
		for m, err := conn.Receive(t.Context()); err == nil; m, err = conn.Receive(t.Context()) {
			conn.Handle(m, func() {
				switch m.Method {
				case "inline":
					panic(m.Method)
				case "background":
					calls.Go(t.Context(), m, func(context.Context) (any, error) { panic(m.Method) })
				default:
					conn.Reply(m.ID, "served", nil)
				}
			})
		}
	}()
	c := client.New(t, out, in)
	for _, method := range []string{"inline", "background"} {
		c.Call(method, nil).Want(t, "error.code", "-32603", "error.message", "~a bug in usher: "+method)
		if bug := <-logged; !strings.Contains(bug.Stack, "faults_test.go") {
			t.Errorf("logged %+v", bug)
		}
		c.Call("next", nil).Want(t, "result", "served")
	}
}

func TestAPeerThatNeverReadsIsDroppedAtTheLimit(t *testing.T) {
	requests, in := io.Pipe()
	defer in.Close()
	out, replies := io.Pipe()
	defer out.Close()
	conn := NewConn(requests, replies)
	conn.outbox.timeout = time.Millisecond
	half := make([]byte, maxUnread/2)
	for i, want := range []error{nil, nil, errUnread} {
		if _, err := conn.outbox.Write(half); !errors.Is(err, want) {
			t.Fatalf("write %d: got %v, want %v", i, err, want)
		}
	}
	conn.Notify("dropped", nil)
	if _, err := conn.Receive(t.Context()); !errors.Is(err, errUnread) {
		t.Errorf("got %v", err)
	}
}
