package job

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

// A Peer is a confined program that speaks JSON-RPC on its standard streams.
// Its connection reaches the end of input once the program has ended.
type Peer struct {
	*rpc.Conn
	process *sandbox.Process
	in, out *os.File
	done    chan struct{}
	exit    sandbox.Exit
}

// StartPeer starts the command with its input and output on a connection.
func StartPeer(ctx context.Context, sb *sandbox.Sandbox, cmd sandbox.Command) (*Peer, error) {
	stdin, in, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	if err != nil {
		in.Close()
		return nil, err
	}
	defer stdout.Close()
	cmd.Stdin, cmd.Stdout = stdin, stdout
	process, err := sb.Start(ctx, cmd)
	if err != nil {
		in.Close()
		out.Close()
		return nil, err
	}
	p := &Peer{Conn: rpc.NewConn(out, lenient{in}), process: process, in: in, out: out, done: make(chan struct{})}
	p.OnPanic = sb.ReportPanic
	go func() {
		defer close(p.done)
		p.exit, _ = process.Wait() // a failure to wait shows in the status
		_ = process.Kill()         // what it left behind would hold the pipes open
	}()
	return p, nil
}

// lenient drops what a peer no longer reads, so that its last words are
// still heard.
type lenient struct{ file *os.File }

func (l lenient) Write(p []byte) (int, error) {
	_, _ = l.file.Write(p)
	return len(p), nil
}

// Stop ends the peer and returns its status. It gets the end of input and
// that much patience, then SIGTERM and a second more.
func (p *Peer) Stop(patience time.Duration) int {
	p.in.Close()
	for _, step := range []struct {
		after time.Duration
		act   func() error
	}{{patience, func() error { return p.process.Signal(syscall.SIGTERM) }}, {time.Second, p.process.Kill}} {
		select {
		case <-p.done:
		case <-time.After(step.after):
			_ = step.act() // fails only if it has just ended
		}
	}
	<-p.done
	p.Close()
	p.out.Close()
	return p.exit.Code
}

// Done is closed when the program has ended.
func (p *Peer) Done() <-chan struct{} { return p.done }
