// Package lsp is the language server: it checks settings and environment
// files as they are edited, and runs an editor's commands in a sandbox.
package lsp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync/atomic"

	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/version"
)

// codeNotInitialized answers a request that comes before initialize.
const codeNotInitialized = -32002

// Config says what the server checks and where its commands run.
type Config struct {
	// Settings says where settings files are. With no Workspace, that is the
	// editor's root, or else the current directory.
	Settings settings.Request
	// Open opens the sandbox. After a failure, the next command tries again.
	Open func(workspace string) (sb *sandbox.Sandbox, done func(), err error)
}

type server struct {
	Config
	conn  *rpc.Conn
	calls *rpc.Calls

	initialized, shutDown bool

	sb   atomic.Pointer[sandbox.Sandbox] // nil until the settings let it open
	done func()
}

// Serve answers one editor until it exits, or its input or the context ends.
func Serve(ctx context.Context, config Config, in io.Reader, out io.Writer) error {
	conn := newConn(in, out)
	defer conn.Close()
	defer conn.Flush()
	s := &server{Config: config, conn: conn, calls: rpc.NewCalls(conn), done: func() {}}
	conn.OnPanic = s.reportPanic
	defer func() { s.done() }()
	defer s.calls.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for {
		m, err := conn.Receive(ctx)
		switch {
		case errors.Is(err, io.EOF):
			s.calls.Wait()
			return nil
		case err != nil:
			return rpc.Failure(err)
		case m.Method == "exit" && !s.shutDown:
			return errors.New("the editor sent exit without shutdown")
		case m.Method == "exit":
			return nil
		case m.Method == "":
			conn.Queued.Fail(rpc.NoID(), rpc.Errorf(rpc.CodeInvalidRequest, "got a response, but the server makes no requests"))
		default:
			conn.Handle(m, func() { s.request(ctx, m) })
		}
	}
}

// reportPanic uses the editor's log, as there may be no sandbox with its own.
func (s *server) reportPanic(bug *panics.Error) {
	s.conn.Queued.Notify("window/logMessage", logMessage{logError, bug.Error() + "\n" + bug.Stack})
	if sb := s.sb.Load(); sb != nil {
		sb.ReportPanic(bug)
	}
}

func (s *server) request(ctx context.Context, m rpc.Message) {
	var err error
	switch {
	case m.ID == nil:
		if err := s.notified(m); err != nil {
			s.conn.Queued.Fail(rpc.NoID(), err)
		}
	case s.shutDown:
		err = rpc.Errorf(rpc.CodeInvalidRequest, "the server has been shut down")
	case m.Method == "initialize":
		err = s.initialize(m)
	case !s.initialized:
		err = rpc.Errorf(codeNotInitialized, "send initialize first")
	case m.Method == "shutdown":
		s.shutDown = true
		s.conn.Queued.Reply(m.ID, nil, nil)
	case m.Method == "workspace/executeCommand":
		err = s.execute(ctx, m)
	default:
		err = rpc.UnknownMethod(m.Method)
	}
	if err != nil {
		s.conn.Queued.Fail(m.ID, err)
	}
}

type initializeParams struct {
	RootURI          string `json:"rootUri"`
	WorkspaceFolders []struct {
		URI string `json:"uri"`
	} `json:"workspaceFolders"`
}

type initializeResult struct {
	Capabilities json.RawMessage `json:"capabilities"`
	ServerInfo   serverInfo      `json:"serverInfo"`
}

type serverInfo struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Each change carries the whole text, so the server keeps no documents.
const capabilities = `{
	"positionEncoding": "utf-16",
	"textDocumentSync": {"openClose": true, "change": 1},
	"executeCommandProvider": {"commands": ["` + runCommand + `", "` + addDirCommand + `", "` + explainCommand + `"]}
}`

func (s *server) initialize(m rpc.Message) error {
	if s.initialized {
		return rpc.Errorf(rpc.CodeInvalidRequest, "the server is initialized already")
	}
	var p initializeParams
	if err := rpc.Decode(m.Params, &p); err != nil {
		return err
	}
	if len(p.WorkspaceFolders) > 0 {
		p.RootURI = p.WorkspaceFolders[0].URI
	}
	if s.Settings.Workspace == "" {
		s.Settings.Workspace = pathOf(p.RootURI)
	}
	s.initialized = true
	// Open now, so that `usher ps` and `usher add-dir` find the sandbox.
	err := s.open()
	s.conn.Queued.Reply(m.ID, initializeResult{json.RawMessage(capabilities), serverInfo{"usher", version.String()}}, nil)
	if err != nil {
		s.conn.Queued.Notify("window/logMessage", logMessage{logWarning, "commands cannot run yet: " + err.Error()})
	}
	return nil
}

// The types of a logMessage.
const (
	logError   = 1
	logWarning = 2
)

type logMessage struct {
	Type    int    `json:"type"`
	Message string `json:"message"`
}

// notification holds the params of all the notifications that the server reads.
type notification struct {
	ID           json.RawMessage `json:"id"`
	TextDocument struct {
		URI     string `json:"uri"`
		Version *int   `json:"version"`
		Text    string `json:"text"`
	} `json:"textDocument"`
	ContentChanges []struct {
		Range *span  `json:"range"`
		Text  string `json:"text"`
	} `json:"contentChanges"`
}

type publication struct {
	URI         string       `json:"uri"`
	Version     *int         `json:"version,omitempty"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

// notified drops notifications that it does not know, as the protocol asks.
func (s *server) notified(m rpc.Message) error {
	var p notification
	err := rpc.Decode(m.Params, &p)
	doc, diagnostics := p.TextDocument, []diagnostic{}
	switch m.Method {
	case "$/cancelRequest":
		s.calls.Cancel(p.ID)
		return err
	case "textDocument/didChange":
		last := len(p.ContentChanges) - 1
		if last < 0 || p.ContentChanges[last].Range != nil {
			return rpc.Errorf(rpc.CodeInvalidParams, "invalid params: a change must hold the document's whole text")
		}
		doc.Text = p.ContentChanges[last].Text
	case "textDocument/didOpen", "textDocument/didClose":
	default:
		return nil
	}
	path := pathOf(doc.URI)
	if err != nil || path == "" {
		return err
	}
	if m.Method != "textDocument/didClose" {
		diagnostics = diagnose(s.Settings, path, doc.Text)
	}
	s.conn.Queued.Notify("textDocument/publishDiagnostics", publication{doc.URI, doc.Version, diagnostics})
	return nil
}
