package usher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/tail"
)

// A server is a running usher serve, and the JSON-RPC connection to it.
type server struct {
	cmd    *exec.Cmd
	in     io.WriteCloser
	stderr tail.Buffer
	lastID atomic.Int64
	calls  sync.Map // of each id, where its answer goes
	sends  sync.Mutex

	exited  chan struct{}
	failure error // of the process; to be read after exited
}

type message struct {
	JSONRPC string          `json:"jsonrpc"`
	ID      int64           `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *struct {
		Code    int
		Message string
	} `json:"error,omitempty"`
}

const (
	codeStale = -32004
	// maxParams is well within the server's limit, past which its refusal has no id.
	maxParams = 1 << 20
)

func startServer(cmd *exec.Cmd, log io.Writer, notified func(string, json.RawMessage)) (*server, error) {
	if log == nil {
		log = os.Stderr
	}
	s := &server{cmd: cmd, stderr: tail.Buffer{Limit: 8 << 10}, exited: make(chan struct{})}
	cmd.Stderr, cmd.WaitDelay = io.MultiWriter(&s.stderr, log), streamGrace
	out, err := cmd.StdoutPipe()
	if err == nil {
		s.in, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if errors.As(err, new(*exec.Error)) || errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (%w)", ErrNotInstalled, err)
	} else if err != nil {
		return nil, fmt.Errorf("start usher: %w", err)
	}
	go s.read(out, notified)
	return s, nil
}

func (s *server) read(out io.Reader, notified func(string, json.RawMessage)) {
	defer close(s.exited)
	for messages := json.NewDecoder(out); ; {
		var m message
		if err := messages.Decode(&m); err != nil {
			if !errors.Is(err, io.EOF) { // it is not usher
				_ = s.cmd.Process.Kill()
			}
			s.failure = s.cmd.Wait()
			return
		}
		if m.Method != "" {
			notified(m.Method, m.Params)
		} else if answer, ok := s.calls.LoadAndDelete(m.ID); ok {
			answer.(chan message) <- m
		}
	}
}

// call decodes the answer into result, unless that is nil. A change may still be
// made after the context has ended.
func (s *server) call(ctx context.Context, method string, params, result any) error {
	encoded, _ := json.Marshal(params) // strings and booleans cannot fail
	if err := ctx.Err(); err != nil {
		return err
	} else if len(encoded) > maxParams {
		return &RefusedError{"an argument is longer than 1 MiB"}
	}
	id, answer := s.lastID.Add(1), make(chan message, 1)
	s.calls.Store(id, answer)
	defer s.calls.Delete(id)
	go s.send(message{JSONRPC: "2.0", ID: id, Method: method, Params: encoded})
	select {
	case m := <-answer:
		return m.decode(result)
	case <-ctx.Done():
		return ctx.Err()
	case <-s.exited:
		if len(answer) > 0 {
			return (<-answer).decode(result)
		}
		return cmp.Or(s.close(), ErrClosed)
	}
}

func (s *server) send(m message) {
	s.sends.Lock()
	defer s.sends.Unlock()
	_ = json.NewEncoder(s.in).Encode(m) // this fails only when the server is ending, which call sees
}

func (m message) decode(result any) error {
	switch {
	case m.Error != nil && m.Error.Code == codeStale:
		return ErrStale
	case m.Error != nil:
		return &RefusedError{m.Error.Message}
	case result == nil:
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

func (s *server) close() error {
	s.in.Close()
	<-s.exited
	if s.failure != nil {
		return fmt.Errorf("%w (%s)", ErrClosed, s.lastWords())
	}
	return nil
}

// abort ends a server that may not be listening.
func (s *server) abort() {
	s.in.Close()
	_ = s.cmd.Process.Signal(syscall.SIGTERM) // it may have ended
	select {
	case <-s.exited:
	case <-time.After(streamGrace):
		_ = s.cmd.Process.Kill()
	}
}

func (s *server) lastWords() string {
	if said := strings.TrimSpace(s.stderr.String()); said != "" {
		return strings.TrimPrefix(said, "usher: ")
	}
	return fmt.Sprint("usher ended: ", s.failure)
}

// whyNotStarted ends a server that gave no greeting, and says why it gave none.
func (s *server) whyNotStarted() error {
	s.abort()
	<-s.exited
	said := s.lastWords()
	if s.failure == nil {
		return ErrVersion
	} else if line, _, _ := strings.Cut(said, "\n"); strings.HasPrefix(line, "unknown flag") {
		return fmt.Errorf("%w (%s)", ErrVersion, line)
	}
	return &RefusedError{said}
}
