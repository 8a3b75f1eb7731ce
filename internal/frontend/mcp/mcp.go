// Package mcp offers a model a shell and file tools that work inside the
// sandbox. None of them widens the policy: the model is the confined party.
package mcp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/filetool"
	"github.com/usher/usher/internal/sys/version"
)

// askUser follows every refusal, since a hint is addressed to the user.
const askUser = "You cannot change the policy. If the task needs this, ask the user: run that usher command with Bash, adding --reason TEXT. " +
	"Once it exits 0, or the user has run it in a terminal of their own, try again."

type server struct {
	sb       *sandbox.Sandbox
	lifetime context.Context
	slots    chan struct{}
	writing  sync.Mutex // models send several edits of one file at once
	jobs     job.Table[*job.Job]
	elicitor *elicitor
}

// Serve answers one client until its input or the context ends.
func Serve(ctx context.Context, sb *sandbox.Sandbox, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{sb: sb, lifetime: ctx, slots: make(chan struct{}, rpc.MaxRunning)}
	s.elicitor = &elicitor{sb: sb, requests: make(chan sandbox.Request), parked: make(map[string]*call)}
	defer s.elicitor.close()
	where := "These tools run in a sandbox whose workspace is " + sb.Workspace() + ". Permissions shows what it allows; only the user can change that."
	if !sb.Confined() {
		where = "Confinement is off: these tools act with all of the user's rights, in " + sb.Workspace() + "."
	}
	srv := sdk.NewServer(&sdk.Implementation{Name: "usher", Version: version.String()}, &sdk.ServerOptions{
		Instructions: where,
		Capabilities: &sdk.ServerCapabilities{Tools: &sdk.ToolCapabilities{}},
	})
	srv.AddReceivingMiddleware(mcpgateway.RecoverMCP(sb.ReportPanic))
	add(s, srv, changes("Bash", "Run a shell command in the sandbox. Each starts in the workspace with no input; files persist between commands, variables do not."), text(s.bash))
	add(s, srv, reads("BashOutput", "Get the new output of a background command, and whether it has ended."), text(s.bashOutput))
	add(s, srv, changes("KillShell", "End a background command and everything that it started."), text(s.killShell))
	add(s, srv, reads("Read", "Read a text file as numbered lines, or look at a PNG, JPEG, GIF or WebP image."), s.read)
	add(s, srv, changes("Write", "Create or replace a file, and create its directories."), text(s.write))
	add(s, srv, changes("Edit", "Replace exact text in a file."), text(s.edit))
	add(s, srv, reads("Glob", "List the files that fit a pattern, newest first."), text(func(ctx context.Context, args filetool.GlobArgs) (string, error) {
		return filetool.Glob(ctx, sb, args)
	}))
	add(s, srv, reads("Grep", "Search file contents. Leaves out binary files and what .gitignore does."), text(func(ctx context.Context, args filetool.GrepArgs) (string, error) {
		return filetool.Grep(ctx, sb, args)
	}))
	add(s, srv, reads("Permissions", "Show the directories and hosts that the sandbox allows, and where each rule comes from."), text(s.permissions))
	conn := rpc.NewConn(in, out)
	conn.OnPanic = sb.ReportPanic
	defer conn.Flush()
	return rpc.Failure(srv.Run(ctx, &transport{conn: conn}))
}

func reads(name, description string) *sdk.Tool {
	return &sdk.Tool{Name: name, Description: description, Annotations: &sdk.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}}
}

func changes(name, description string) *sdk.Tool {
	return &sdk.Tool{Name: name, Description: description}
}

// A handler's error reaches the model as the tool's result.
type handler[Args any] func(context.Context, Args) (sdk.Content, error)

func text[Args any](run func(context.Context, Args) (string, error)) handler[Args] {
	return func(ctx context.Context, args Args) (sdk.Content, error) {
		said, err := run(ctx, args)
		return &sdk.TextContent{Text: said}, err
	}
}

func add[Args any](s *server, srv *sdk.Server, tool *sdk.Tool, run handler[Args]) {
	sdk.AddTool(srv, tool, func(ctx context.Context, request *sdk.CallToolRequest, args Args) (*sdk.CallToolResult, any, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.lifetime, cancel)() // the SDK would wait for the call
		result, err := s.elicitor.serve(ctx, s.lifetime, request, func(ctx context.Context) (sdk.Content, error) {
			select {
			case s.slots <- struct{}{}:
				defer func() { <-s.slots }()
				return run(ctx, args)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		return result, nil, err
	})
}

// maxImage keeps an image within what model services accept.
const maxImage = 3 << 20

func (s *server) read(ctx context.Context, args filetool.ReadArgs) (sdk.Content, error) {
	switch kind := strings.ToLower(filepath.Ext(args.FilePath)); kind {
	case ".png", ".jpg", ".jpeg", ".gif", ".webp":
		data, err := filetool.ReadFile(ctx, s.sb, args.FilePath, maxImage)
		if kind = http.DetectContentType(data); err != nil || strings.HasPrefix(kind, "image/") {
			return &sdk.ImageContent{Data: data, MIMEType: kind}, err
		}
	}
	lines, err := filetool.Read(ctx, s.sb, args)
	return &sdk.TextContent{Text: lines}, err
}

type writeArgs struct {
	FilePath string `json:"file_path" jsonschema:"The file: absolute, or relative to the workspace"`
	Content  string `json:"content" jsonschema:"Its whole new content"`
}

func (s *server) write(ctx context.Context, args writeArgs) (string, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	private, err := filetool.WriteFile(ctx, s.sb, args.FilePath, []byte(args.Content))
	said := "Wrote " + args.FilePath
	if private {
		said += ", in a directory private to the sandbox. The user will not find it at that path."
	}
	return said, err
}

func (s *server) edit(ctx context.Context, args filetool.EditArgs) (string, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	return filetool.Edit(ctx, s.sb, args)
}

func (s *server) permissions(context.Context, struct{}) (string, error) {
	var said strings.Builder
	err := s.sb.Report().WriteText(&said)
	said.WriteString("\nOnly the user can widen this, by running `usher add-dir DIR` or `usher allow-host HOST` in " + s.sb.Workspace() + ".")
	return said.String(), err
}

func explain(err error) string {
	if failed := new(filetool.Error); errors.As(err, &failed) && failed.Denied() {
		return err.Error() + "\n" + askUser
	}
	return err.Error()
}
