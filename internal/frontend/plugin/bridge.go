package plugin

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/filetool"
)

const (
	codeBadToken = -32001

	timeout   = 2 * time.Minute
	maxOutput = 1 << 20
	maxBody   = 8 << 20
)

type bridge struct {
	sb    *sandbox.Sandbox
	peer  *job.Peer
	token string
	log   logger
}

// params holds the members of every method's params.
type params struct {
	Token   string  `json:"token"`
	Command string  `json:"command"`
	Path    string  `json:"path"`
	Content *string `json:"content"`
	URL     string  `json:"url"`
	Method  string  `json:"method"`
	Body    string  `json:"body"`
	Msg     string  `json:"msg"`
}

type done struct {
	OK bool `json:"ok"`
}

// serve answers the plugin until it or the context ends.
func (b *bridge) serve(ctx context.Context) {
	// Stopping also frees an answer that is stuck because the plugin does not read.
	defer context.AfterFunc(ctx, func() { b.peer.Stop(0) })()
	calls := rpc.NewCalls(b.peer.Conn)
	for {
		m, err := b.peer.Receive(ctx)
		if err != nil {
			break
		}
		b.peer.Handle(m, func() { b.dispatch(ctx, calls, m) })
	}
	calls.Wait()
	// A plugin that only closed its output runs on.
	select {
	case <-b.peer.Done():
	case <-ctx.Done():
	}
	if code := b.peer.Stop(0); code != 0 && ctx.Err() == nil {
		b.log.Print("ended with status ", code)
	}
}

func (b *bridge) dispatch(ctx context.Context, calls *rpc.Calls, m rpc.Message) {
	var p params
	err := rpc.Decode(m.Params, &p)
	switch {
	case m.Method == "": // a response, though the bridge asks nothing
	case subtle.ConstantTimeCompare([]byte(p.Token), []byte(b.token)) != 1:
		b.peer.Fail(m.ID, rpc.Errorf(codeBadToken, "params.token must be the value of DEEPCODE_PLUGIN_TOKEN"))
	case err != nil:
		b.peer.Fail(m.ID, err)
	case m.Method == "log":
		_, err = b.log.Write([]byte(p.Msg))
		b.peer.Reply(m.ID, done{true}, err)
	default:
		calls.Go(ctx, m, func(ctx context.Context) (any, error) { return b.call(ctx, m.Method, p) })
	}
}

func (b *bridge) call(ctx context.Context, method string, p params) (any, error) {
	switch method {
	case "fs_read":
		return filetool.Read(ctx, b.sb, filetool.ReadArgs{FilePath: p.Path})
	case "fs_write":
		if p.Content == nil {
			return nil, errors.New("content is required")
		}
		_, err := filetool.WriteFile(ctx, b.sb, p.Path, []byte(*p.Content))
		return done{true}, err
	case "bash":
		return b.bash(ctx, p.Command)
	case "fetch":
		return b.fetch(ctx, p)
	}
	return nil, rpc.UnknownMethod(method)
}

type bashResult struct {
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	ExitCode  int    `json:"exitCode"`
	Truncated bool   `json:"truncated,omitempty"`
	TimedOut  bool   `json:"timedOut,omitempty"`
}

func (b *bridge) bash(ctx context.Context, command string) (any, error) {
	if command == "" {
		return nil, errors.New("command is required")
	}
	r, err := b.sb.Run(ctx, sandbox.Command{Argv: []string{job.Shell(b.sb), "-c", command}, Timeout: timeout}, maxOutput)
	return bashResult{string(r.Stdout), string(r.Stderr), r.Code, r.Truncated, r.TimedOut}, err
}

func (b *bridge) fetch(ctx context.Context, p params) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, strings.ToUpper(cmp.Or(p.Method, http.MethodGet)), p.URL, strings.NewReader(p.Body))
	if err != nil {
		return nil, err
	}
	response, err := b.sb.HTTPClient().Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBody+1))
	if len(body) > maxBody {
		return nil, fmt.Errorf("the response is over the limit of %d MiB", maxBody>>20)
	}
	return string(body), err
}
