package mcpgateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/filetool"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/rawjson"
	"github.com/usher/usher/internal/sys/version"
)

// builtin serves the shipped entry from inside usher, so it needs no Node and
// no download, and the seat's token goes to no other process.
type builtin struct {
	seat      *Seat
	agent     *sandbox.Sandbox
	delivered sync.Map // of delivery
}

// A delivery is something that the agent said through a tool, and that the
// instance accepted: the argument that named its place, and that place's id.
type delivery struct{ param, id string }

func (b *builtin) has(param, id string) bool {
	_, ok := b.delivered.Load(delivery{param, id})
	return ok
}

func (b *builtin) handler() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: environment.ShippedName, Version: version.String()},
		&mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	server.AddReceivingMiddleware(RecoverMCP(b.agent.ReportPanic))
	for _, t := range tools() {
		if t.notOnHub && b.seat.Client.IsHub() {
			continue
		}
		server.AddTool(&mcp.Tool{
			Name: "commonly_" + t.name, Description: t.about, InputSchema: t.schema(),
			Annotations: &mcp.ToolAnnotations{ReadOnlyHint: t.method == http.MethodGet},
		}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return toolResult(b.invoke(ctx, t, request.Params.Arguments)), nil
		})
	}
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true})
	return http.MaxBytesHandler(handler, maxMessage)
}

func (b *builtin) invoke(ctx context.Context, t tool, raw json.RawMessage) (json.RawMessage, error) {
	args, err := t.read(raw)
	if err != nil {
		return nil, err
	}
	if t.run != nil {
		return t.run(b, ctx, t, args)
	}
	return b.call(ctx, t, args)
}

// toolResult has the shape that the shipped server gives.
func toolResult(reply json.RawMessage, err error) *mcp.CallToolResult {
	if err != nil {
		refusal := commonly.AsError(err)
		failure := struct {
			Status  int             `json:"status,omitempty"`
			Body    json.RawMessage `json:"body,omitempty"`
			Message string          `json:"message"`
		}{Status: refusal.Status, Message: cmp.Or(refusal.Message, err.Error())}
		if json.Valid(refusal.Body) {
			failure.Body = refusal.Body
		}
		reply, _ = json.Marshal(failure) // its one raw value is valid
	}
	return &mcp.CallToolResult{IsError: err != nil, Content: []mcp.Content{&mcp.TextContent{Text: string(reply)}}}
}

// call takes the arguments that it puts in the route out of args.
func (b *builtin) call(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	segments := strings.Split(t.route, "/")
	for i, segment := range segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			segments[i] = url.PathEscape(args.cut(name).text(name))
		}
	}
	route := strings.Join(segments, "/")
	var reply json.RawMessage
	if t.method == http.MethodPost || t.method == http.MethodPut {
		err := b.seat.Client.Do(ctx, t.method, route, args, &reply)
		return reply, err
	}
	query := url.Values{}
	for name := range args {
		query.Set(name, args.text(name))
	}
	err := b.seat.Client.Do(ctx, t.method, strings.TrimSuffix(route+"?"+query.Encode(), "?"), nil, &reply)
	return reply, err
}

// deliver calls the route, and records the delivery if the reply confirms it.
func (b *builtin) deliver(ctx context.Context, t tool, args arguments, param string) (json.RawMessage, error) {
	place := delivery{param, args.text(param)}
	reply, err := b.call(ctx, t, args)
	var outcome struct{ OK, Success, Skipped, Refused bool }
	if err == nil && json.Unmarshal(reply, &outcome) == nil && (outcome.OK || outcome.Success) && !outcome.Skipped && !outcome.Refused {
		b.delivered.Store(place, true)
	}
	return reply, err
}

func (b *builtin) post(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	return b.deliver(ctx, t, args, "podId")
}

func (b *builtin) comment(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	return b.deliver(ctx, t, args, "threadId")
}

func (b *builtin) respond(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	return b.deliver(ctx, t, args, "requestId")
}

func (b *builtin) getStarted(context.Context, tool, arguments) (json.RawMessage, error) {
	return json.RawMessage(guide), nil
}

func (b *builtin) react(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	if args.cut("remove").text("remove") == "true" {
		t.method, t.route = http.MethodDelete, t.route+"/{emoji}"
	}
	return b.call(ctx, t, args)
}

func (b *builtin) createPod(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	args["type"] = rawjson.Encode("team")
	return b.call(ctx, t, args)
}

func (b *builtin) openRoom(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	args["target"] = rawjson.Encode(args.cut("agentName", "instanceId"))
	return b.call(ctx, t, args)
}

func (b *builtin) saveMemory(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	section := args.cut("section").text("section")
	switch {
	case args["entries"] != nil && args["content"] == nil:
		return b.patchMemory(ctx, t, section, args["entries"])
	case args["content"] != nil && args["entries"] == nil:
		return b.patchMemory(ctx, t, section, rawjson.Encode(args))
	default:
		return nil, errors.New("give either content or entries")
	}
}

func (b *builtin) logCycle(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	return b.patchMemory(ctx, t, "cycles", rawjson.Encode(arguments{"append": rawjson.Encode(args)}))
}

func (b *builtin) patchMemory(ctx context.Context, t tool, section string, value json.RawMessage) (json.RawMessage, error) {
	return b.call(ctx, t, arguments{"mode": rawjson.Encode("patch"), "sourceRuntime": rawjson.Encode("mcp"), "sections": rawjson.Encode(arguments{section: value})})
}

// attach reads through the seat's jail, so the kernel decides what may be sent.
func (b *builtin) attach(ctx context.Context, t tool, args arguments) (json.RawMessage, error) {
	path := args.cut("filePath").text("filePath")
	if !filepath.IsAbs(path) {
		path = filepath.Join(b.agent.Workspace(), path)
	}
	name := filepath.Base(path)
	if b.seat.Floor {
		// The jail also shows system files and the agent's own state.
		target, err := filepath.EvalSymlinks(path)
		if err != nil || !b.declared(target) {
			return nil, fmt.Errorf("there is no file %q in the workspace or the paths declared for this seat", path)
		}
		path = target
	}
	content, err := filetool.ReadFile(ctx, b.agent, path, commonly.MaxUpload)
	if err != nil {
		return nil, b.notAttached(name, err)
	}
	kind := cmp.Or(mime.TypeByExtension(filepath.Ext(name)), http.DetectContentType(content))
	upload, err := b.seat.Client.Upload(ctx, args.text("podId"), name, kind, content)
	if err != nil {
		return nil, b.notAttached(name, err)
	}
	args["content"] = rawjson.Encode(strings.TrimSpace(args.cut("message").text("message") + "\n\n" + upload.Marker()))
	return b.post(ctx, t, args)
}

func (b *builtin) notAttached(name string, err error) error {
	if b.seat.Tell != nil {
		b.seat.Tell(commonly.Problem{
			Cause: printable.Line(fmt.Sprintf("The seat could not attach %q: %v", name, err)) + ".",
			Next:  fmt.Sprintf("It can attach a file that it can read, of up to %d MiB.", commonly.MaxUpload>>20),
		})
	}
	return err
}

func (b *builtin) declared(path string) bool {
	for _, r := range b.agent.Policy().Active(policy.Read, policy.Write) {
		for _, root := range r.Paths() {
			if r.Origin != policy.Builtin && policy.Within(path, root) {
				return true
			}
		}
	}
	return policy.Within(path, b.agent.Workspace())
}
