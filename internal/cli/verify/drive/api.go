package drive

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"slices"

	"github.com/usher/usher"
)

// openAPI uses the package at the module's root. The launch's own context ends its processes.
func openAPI(l Launch) (*Session, error) {
	ctx := context.Background()
	sb, err := usher.Open(ctx, usher.Options{Workspace: l.Workspace, Unconfined: slices.Contains(l.Flags, "--unconfined"), Log: io.Discard, Program: func(args ...string) *exec.Cmd {
		if args[0] == "serve" {
			args = append(args, l.Flags...)
		}
		return l.Usher(args...)
	}})
	if err != nil {
		return nil, err
	}
	return &Session{
		Close: func() { sb.Close() },
		Run: func(script string) (string, error) {
			var out bytes.Buffer
			err := sb.Run(ctx, usher.Command{Args: shArgv(script), Stdout: &out, Stderr: &out})
			if errors.As(err, new(*usher.ExitError)) {
				err = nil
			}
			return out.String(), err
		},
		Change: func(verb, dir string) error {
			if verb == "add-dir" {
				return sb.Grant(ctx, usher.Write, dir)
			}
			return sb.Revoke(ctx, usher.Write, dir)
		},
	}, nil
}
