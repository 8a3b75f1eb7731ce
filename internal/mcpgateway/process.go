package mcpgateway

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"reflect"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/rawjson"
)

// exitGrace is how long a server has to save its state once its input ends.
const exitGrace = 500 * time.Millisecond

// A process is the link to a stdio server, in a sandbox of its own.
type process struct {
	sb          *sandbox.Sandbox
	roots       []string
	stdin       *os.File
	stdout      *io.PipeReader
	in, out     chan jsonrpc.Message
	readErr     error // set when out closes
	exited      chan struct{}
	closing     chan struct{}
	closed      chan struct{}
	unsubscribe func()
}

// startProcess calls stop when the agent's policy no longer gives the server
// the sandbox that it has.
func (g *Gateway) startProcess(ctx context.Context, e *entry, stderr io.Writer, stop context.CancelCauseFunc) (_ link, err error) {
	planned := g.scope().plan(e)
	outdated := func() bool { return !reflect.DeepEqual(planned, g.scope().plan(e)) }
	p := &process{
		roots: planned.roots, in: make(chan jsonrpc.Message), out: make(chan jsonrpc.Message),
		exited: make(chan struct{}), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	var command sandbox.Command
	// The server outlives ctx by exitGrace; Close ends it.
	ctx = context.WithoutCancel(ctx)
	if p.sb, command, err = g.scope().confine(ctx, e, planned, stderr); err != nil {
		return nil, err
	}
	stdin, toStdin, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, p.sb.Close())
	}
	fromStdout, stdout := io.Pipe()
	p.stdin, p.stdout = toStdin, fromStdout
	command.Stdin, command.Stdout, command.Stderr = stdin, stdout, stderr
	p.sb.Subscribe(func(event sandbox.Event) {
		if event.Kind == sandbox.Denied {
			fmt.Fprintln(stderr, "usher:", event.Message)
		}
	})
	started, err := p.sb.Start(ctx, command)
	_ = stdin.Close() // the server has its own
	if err != nil {
		return nil, errors.Join(err, toStdin.Close(), p.sb.Close())
	}
	p.unsubscribe = g.config.Agent.Subscribe(func(event sandbox.Event) {
		if event.Kind == sandbox.Changed && outdated() {
			stop(errPolicyChanged)
			<-p.closed // before the user is told that the change is in force
		}
	})
	if outdated() { // it changed during the start
		stop(errPolicyChanged)
	}
	go func() {
		defer close(p.exited)
		exit, err := started.Wait()
		if err == nil {
			err = fmt.Errorf("it exited with status %d", exit.Code)
		}
		stdout.CloseWithError(err)
	}()
	go func() {
		defer close(p.out)
		p.readErr = g.catch(func() error { return p.read(stderr) })
	}()
	go p.write()
	return p, nil
}

// read treats what is not a message, such as a banner, as a diagnostic.
func (p *process) read(stderr io.Writer) error {
	lines := bufio.NewScanner(p.stdout)
	lines.Buffer(nil, maxMessage)
	for lines.Scan() {
		// A banner may lack its newline.
		line := lines.Bytes()
		message, err := jsonrpc.DecodeMessage(line[max(0, bytes.IndexByte(line, '{')):])
		if err != nil {
			fmt.Fprintf(stderr, "%s\n", line)
			continue
		}
		select {
		case p.out <- message:
		case <-p.closing:
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("it wrote a line longer than the limit of 16 MiB")
	}
	return lines.Err()
}

// write runs apart from its callers, as a server may stop reading.
func (p *process) write() {
	for {
		select {
		case message := <-p.in:
			if data, err := jsonrpc.EncodeMessage(message); err == nil {
				_, _ = p.stdin.Write(append(data, '\n')) // read reports a server that has gone
			}
		case <-p.closing:
			return
		}
	}
}

func (p *process) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message, ok := <-p.out:
		if !ok {
			return nil, p.readErr
		}
		return message, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (p *process) Write(ctx context.Context, message jsonrpc.Message) error {
	select {
	case p.in <- message:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close ends the server's whole tree, whether or not it heeds the end of input.
func (p *process) Close() error {
	defer close(p.closed)
	defer p.unsubscribe()
	close(p.closing)
	err := p.stdin.Close()
	select {
	case <-p.exited:
	case <-time.After(exitGrace):
	}
	err = errors.Join(err, p.stdout.Close(), p.sb.Close())
	<-p.exited
	return err
}

// rootsResult tells a server the directories that it shares with the agent.
func rootsResult(l link) json.RawMessage {
	var roots []string
	if p, ok := l.(*process); ok {
		for _, dir := range p.roots {
			roots = append(roots, fmt.Sprintf(`{"uri":%s}`, rawjson.Encode((&url.URL{Scheme: "file", Path: dir}).String())))
		}
	}
	return json.RawMessage(`{"roots":[` + strings.Join(roots, ",") + `]}`)
}
