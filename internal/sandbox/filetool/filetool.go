// Package filetool reads, changes and searches files for the front ends. Each
// operation runs as a helper process inside the sandbox, so the kernel decides
// what it may touch and there is no second path check to get wrong.
package filetool

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/usher/usher/internal/sandbox"
)

const (
	// timeout ends an operation on a file system that does not answer.
	timeout = time.Minute
	// maxText bounds what a tool says, since a model has to read it.
	maxText = 64 << 10
	// maxLine is the most of one line that a tool shows.
	maxLine = 2000
	// maxFile is the largest file that Edit and Grep take in.
	maxFile = 16 << 20
)

// An Error is an operation that failed inside the sandbox.
type Error struct {
	Op      string `json:"op"`
	Path    string `json:"path"`
	Problem string `json:"problem"`
	Missing bool   `json:"missing,omitempty"` // the sandbox sees nothing there
	// Reason and Hint are set when the policy does not allow the access.
	Reason string `json:"reason,omitempty"`
	Hint   string `json:"hint,omitempty"`
}

// Denied reports whether the policy is behind the failure.
func (e *Error) Denied() bool { return e.Reason != "" }

func (e *Error) Error() string {
	text := fmt.Sprintf("cannot %s %s: %s", e.Op, e.Path, e.Problem)
	if e.Denied() {
		text += ". The sandbox denies it: " + e.Reason + "; " + e.Hint
	}
	return text
}

// ReadFile returns a regular file's bytes. A file over limit is an error.
func ReadFile(ctx context.Context, sb *sandbox.Sandbox, path string, limit int) ([]byte, error) {
	return call(ctx, sb, "read", path, request{Raw: &limit}, limit)
}

// WriteFile creates or replaces a regular file, and creates its parents. It
// reports whether the file lies in one of the sandbox's private directories,
// and so cannot be found at that path outside.
func WriteFile(ctx context.Context, sb *sandbox.Sandbox, path string, content []byte) (private bool, err error) {
	if _, err := call(ctx, sb, "write", path, request{Write: &writeArgs{content}}, maxText); err != nil {
		return false, err
	}
	return !sb.WhyPath(true, absolute(sb, path)).Allowed, nil
}

// Read returns numbered lines of a text file.
func Read(ctx context.Context, sb *sandbox.Sandbox, args ReadArgs) (string, error) {
	return callText(ctx, sb, "read", args.FilePath, request{Read: &args})
}

// Edit replaces text in a file, and says what it did.
func Edit(ctx context.Context, sb *sandbox.Sandbox, args EditArgs) (string, error) {
	return callText(ctx, sb, "edit", args.FilePath, request{Edit: &args})
}

// Glob lists the files that fit a pattern, newest first.
func Glob(ctx context.Context, sb *sandbox.Sandbox, args GlobArgs) (string, error) {
	root, pattern := splitGlob(args.Path, args.Pattern)
	args.Pattern = pattern
	return callText(ctx, sb, "search", root, request{Glob: &args})
}

// Grep searches files for a regular expression.
func Grep(ctx context.Context, sb *sandbox.Sandbox, args GrepArgs) (string, error) {
	if args.Path == "" {
		args.Path = "."
	}
	return callText(ctx, sb, "search", args.Path, request{Grep: &args})
}

func callText(ctx context.Context, sb *sandbox.Sandbox, op, path string, req request) (string, error) {
	out, err := call(ctx, sb, op, path, req, 2*maxText)
	return strings.ToValidUTF8(string(out), "\uFFFD"), err
}

func call(ctx context.Context, sb *sandbox.Sandbox, op, path string, req request, limit int) ([]byte, error) {
	if path == "" {
		return nil, fmt.Errorf("cannot %s: no path was given", op)
	}
	req.Path = absolute(sb, path)
	input, err := json.Marshal(req)
	if err != nil {
		return nil, err
	}
	cmd := sandbox.Command{Argv: sb.Helper(helper), Stdin: bytes.NewReader(input), Timeout: timeout}
	result, err := sb.Run(ctx, cmd, max(limit, maxText))
	if err = errors.Join(err, ctx.Err()); err != nil {
		return nil, fmt.Errorf("cannot %s %s: %w", op, req.Path, err)
	}
	if result.Code == 0 && !result.Truncated {
		return result.Stdout, nil
	}
	var f failure
	if result.TimedOut {
		f.Problem = fmt.Sprintf("not done after %v", timeout)
	} else if json.Unmarshal(result.Stderr, &f) != nil {
		f.Problem = fmt.Sprintf("the file helper ended with status %d: %q", result.Code, clip(result.Stderr))
	}
	failed := &Error{Op: op, Path: req.Path, Problem: f.Problem, Missing: f.Missing}
	if f.Access {
		if d := sb.WhyPath(req.Write != nil || req.Edit != nil, req.Path); !d.Allowed {
			failed.Reason, failed.Hint = d.Reason, d.Hint
		}
	}
	return nil, failed
}

// absolute leaves ".." in place, as only the kernel knows where it leads
// after a link.
func absolute(sb *sandbox.Sandbox, path string) string {
	switch {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return sb.Policy().Frame().Home + path[1:]
	case filepath.IsAbs(path):
		return path
	case path == ".":
		return sb.Workspace()
	default:
		return sb.Workspace() + "/" + strings.TrimPrefix(path, "./")
	}
}
