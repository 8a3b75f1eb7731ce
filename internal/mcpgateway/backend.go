package mcpgateway

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/usher/usher/internal/sys/tail"
)

// startTimeout leaves time for a package runner's first download.
const startTimeout = 2 * time.Minute

var (
	errClosed        = errors.New("the gateway has closed")
	errPolicyChanged = errors.New("it was restarted because the sandbox's policy changed; try again")
)

// A backend keeps one declared server running. A server that has ended is
// started again by the next request for it.
type backend struct {
	g       *Gateway
	entry   *entry
	clients clients

	mu      sync.Mutex
	current *attempt
	stderr  tail.Buffer
}

// An attempt is one start of the server. Its fields are set when ready closes.
type attempt struct {
	ready   chan struct{}
	over    chan struct{} // closed once nothing of it is left
	stop    context.CancelCauseFunc
	session *session
	err     error
}

// start returns the attempt that is under way, or a new one.
func (b *backend) start() *attempt {
	b.mu.Lock()
	defer b.mu.Unlock()
	previous := b.current
	if previous != nil && (!previous.spent() || b.g.ctx.Err() != nil) {
		return previous
	}
	ctx, stop := context.WithCancelCause(b.g.ctx)
	a := &attempt{ready: make(chan struct{}), over: make(chan struct{}), stop: stop}
	b.current = a
	go func() {
		defer close(a.over)
		defer stop(nil)
		if previous != nil {
			<-previous.over
		}
		b.run(ctx, a)
	}()
	return a
}

func (a *attempt) settled() bool {
	select {
	case <-a.ready:
		return true
	default:
		return false
	}
}

func (a *attempt) failed() bool {
	return a.settled() && a.err != nil && !errors.Is(a.err, errPolicyChanged)
}

func (a *attempt) spent() bool { return a.settled() && (a.err != nil || a.session.ended.Err() != nil) }

func (b *backend) run(ctx context.Context, a *attempt) {
	b.stderr.Text(true) // forgets the last attempt's
	late := time.AfterFunc(startTimeout, func() { a.stop(fmt.Errorf("it gave no answer in %v", startTimeout)) })
	err := b.g.catch(func() error {
		l, err := b.dial(ctx, a.stop)
		if err != nil {
			return err
		}
		a.session = b.g.newSession(ctx, l, b.unsolicited)
		return a.session.initialize(ctx)
	})
	if err != nil && a.session != nil {
		a.session.end(err)
		<-a.session.gone
	}
	late.Stop()
	if err != nil {
		a.err = b.fail("did not start", causeOr(ctx, err))
		close(a.ready)
		return
	}
	close(a.ready)
	<-a.session.gone
	if cause := context.Cause(a.session.ended); ctx.Err() == nil && !expired(cause) {
		_ = b.fail("stopped", cause) // no request is waiting for it
	}
}

// causeOr prefers the reason for which ctx ended to the error that followed.
func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (b *backend) dial(ctx context.Context, stop context.CancelCauseFunc) (link, error) {
	if b.entry.Remote() {
		return b.g.dialRemote(ctx, b.entry, &b.stderr)
	}
	return b.g.startProcess(ctx, b.entry, &b.stderr, stop)
}

// fail reports what became of the server, and returns that as an error.
func (b *backend) fail(what string, cause error) error {
	if errors.Is(cause, errPolicyChanged) {
		return cause
	}
	if errors.Is(cause, errClosed) {
		cause = errors.New("it had not answered when the agent ended")
	}
	f := Failure{Server: b.entry.Name, Cause: what + ": " + b.entry.diagnostic(cause.Error()), Stderr: b.entry.diagnostic(b.stderr.String())}
	if !b.entry.Remote() {
		f.Hint = b.g.scope().grantHint(b.entry)
	}
	b.g.report(f)
	return f
}

// session waits for the server to be ready.
func (b *backend) session(ctx context.Context) (*session, error) {
	for {
		a := b.start()
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-a.ready:
		}
		if !errors.Is(a.err, errPolicyChanged) || b.g.ctx.Err() != nil {
			return a.session, a.err
		}
	}
}

// wait returns when nothing of the server is left, once the gateway has closed.
func (b *backend) wait() {
	b.mu.Lock()
	a := b.current
	b.mu.Unlock()
	<-a.over
}

// unsolicited answers what a server asks of the gateway, and hands the rest on.
func (b *backend) unsolicited(s *session, request *jsonrpc.Request) {
	response := &jsonrpc.Response{ID: request.ID}
	switch {
	case !request.IsCall():
		b.clients.notify(request)
		return
	case request.Method == "ping":
		response.Result = []byte("{}")
	case request.Method == "roots/list":
		response.Result = rootsResult(s.link)
	case b.clients.ask(request):
		return
	default:
		response.Error = &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "no client is there to answer"}
	}
	s.send(response)
}
