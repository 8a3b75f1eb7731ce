package serve

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

// maxInputs is how many pieces of input wait for a command to read them.
const maxInputs = 1024

// A stream is a command started by command/start.
type stream struct {
	process *sandbox.Process
	inputs  chan []byte
	queued  atomic.Int64 // bytes in inputs
	closed  bool         // only dispatch touches it
}

type processRef struct {
	ProcessID string `json:"processId"`
}

type outputNotice struct {
	processRef
	Stream   string `json:"stream"`
	Data     string `json:"data"`
	Encoding string `json:"encoding,omitempty"`
}

type exitNotice struct {
	processRef
	ExitCode int  `json:"exitCode"`
	TimedOut bool `json:"timedOut,omitempty"`
}

func (s *server) startStream(ctx context.Context, m rpc.Message) {
	// A client must learn a process's ID before it hears from it.
	announced := make(chan struct{})
	defer close(announced)
	result, err := with(m, func(p CommandParams) (any, error) {
		id, err := s.streams.Add(func(id string) (*stream, error) { return s.launch(ctx, p, processRef{id}, announced) })
		return processRef{id}, err
	})
	s.conn.Queued.Reply(m.ID, result, err)
}

func (s *server) launch(ctx context.Context, p CommandParams, ref processRef, announced <-chan struct{}) (*stream, error) {
	cmd, err := p.command()
	if err != nil {
		return nil, err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	cmd.Stdin = stdin
	cmd.Stdout = &output{s.conn, ref, "stdout", announced}
	cmd.Stderr = &output{s.conn, ref, "stderr", announced}
	process, err := s.sb.Start(ctx, cmd)
	if err != nil {
		feed.Close()
		return nil, err
	}
	st := &stream{process: process, inputs: make(chan []byte, maxInputs)}
	ended := make(chan struct{})
	go st.feed(feed, ended)
	s.streaming.Go(func() {
		exit, _ := process.Wait() // a failure to wait shows in the status
		close(ended)
		feed.Close()
		<-announced
		s.streams.Remove(ref.ProcessID)
		s.conn.Notify("command/exit", exitNotice{ref, exit.Code, exit.TimedOut})
	})
	return st, nil
}

// feed keeps a command that does not read from holding up the server.
func (st *stream) feed(pipe *os.File, ended <-chan struct{}) {
	defer pipe.Close()
	for {
		select {
		case data, open := <-st.inputs:
			if !open {
				return
			}
			_, _ = pipe.Write(data) // a command may close its input
			st.queued.Add(-int64(len(data)))
		case <-ended:
			return
		}
	}
}

// An output turns what a command writes into notifications. A slow client
// slows the command, so nothing piles up.
type output struct {
	conn      *rpc.Conn
	ref       processRef
	name      string
	announced <-chan struct{}
}

func (o *output) Write(p []byte) (int, error) {
	<-o.announced
	texts, encoding := encode(p)
	o.conn.Notify("command/output", outputNotice{o.ref, o.name, texts[0], encoding})
	return len(p), nil
}

type inputParams struct {
	processRef
	Data     string `json:"data"`
	Encoding string `json:"encoding"`
	Close    bool   `json:"close"`
}

func (s *server) input(p inputParams) (any, error) {
	st, err := s.streams.Get(p.ProcessID)
	if err != nil {
		return nil, err
	}
	data, err := decode(p.Data, p.Encoding)
	switch {
	case err != nil:
		return nil, err
	case st.closed:
		return nil, errors.New("the command's input is already closed")
	case len(st.inputs) == maxInputs || st.queued.Load()+int64(len(data)) > rpc.MaxMessage:
		return nil, rpc.Errorf(rpc.CodeBusy, "the command is not reading, and its input is at the limit of %d pieces or %d MiB; send this again later", maxInputs, rpc.MaxMessage>>20)
	}
	st.queued.Add(int64(len(data)))
	st.inputs <- data
	if st.closed = p.Close; st.closed {
		close(st.inputs)
	}
	return struct{}{}, nil
}

type signalParams struct {
	processRef
	Signal string `json:"signal"`
}

func (s *server) signal(p signalParams) (any, error) {
	st, err := s.streams.Get(p.ProcessID)
	if err != nil {
		return nil, err
	}
	switch name := strings.TrimPrefix(p.Signal, "SIG"); name {
	case "KILL":
		return struct{}{}, st.process.Kill()
	case "HUP", "INT", "QUIT", "TERM":
		number := map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "TERM": syscall.SIGTERM}
		return struct{}{}, st.process.Signal(number[name])
	}
	return nil, invalid("signal must be SIGINT, SIGTERM, SIGHUP, SIGQUIT or SIGKILL")
}
