package drive

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/pflag"

	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/reexec"
)

// Seat names the one front end whose policy comes from an environment, not flags.
const Seat = "seat"

// The helper runs sh in the sandbox of a seat's turn, in place of its agent.
const seatHelper reexec.Helper = "seat-shell"

func init() {
	seatHelper.Handle(func(args []string) int {
		if err := runSeatShell(args); err != nil {
			fmt.Fprintln(os.Stderr, "usher:", err)
			return 1
		}
		return 0
	})
}

func runSeatShell(args []string) error {
	opts, err := SeatOptions(args)
	if err != nil {
		return err
	}
	ctx := context.Background()
	sb, err := sandbox.Open(ctx, opts)
	if err != nil {
		return err
	}
	defer sb.Close()
	sh, err := sb.Start(ctx, sandbox.Command{Argv: []string{"sh"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})
	if err == nil {
		_, err = sh.Wait()
	}
	return err
}

// SeatOptions returns the sandbox of a seat that declares what the flags do.
func SeatOptions(flags []string) (sandbox.Options, error) {
	e, backend, err := seatEnvironment(flags)
	if err != nil {
		return sandbox.Options{}, err
	}
	d, err := dirs.Current()
	if err != nil {
		return sandbox.Options{}, err
	}
	opts, err := seat.Site{Dirs: d, Env: os.Environ()}.Trial(e)
	opts.Backend = backend
	return opts, err
}

// SeatTakes reports whether an environment can declare what the flags do.
func SeatTakes(flags []string) bool {
	_, _, err := seatEnvironment(flags)
	return err == nil
}

func seatEnvironment(flags []string) (e *environment.Environment, backend string, err error) {
	e = &environment.Environment{Sandbox: environment.Sandbox{Mode: environment.ModeWorkspace}}
	set := pflag.NewFlagSet(Seat, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.StringVarP(&e.Workspace.Path, "workspace", "C", "", "")
	set.StringArrayVar(&e.Sandbox.Filesystem.WriteOutside, "add-dir", nil, "")
	set.StringArrayVar(&e.Sandbox.Filesystem.ReadOutside, "allow-read", nil, "")
	set.StringArrayVar(&e.Sandbox.Network.AllowHosts, "allow-host", nil, "")
	set.StringVar(&backend, "backend", "", "")
	readOnly, unconfined := set.Bool("read-only", false, ""), set.Bool("unconfined", false, "")
	if err := set.Parse(flags); err != nil {
		return nil, "", fmt.Errorf("a seat's environment cannot say that: %w", err)
	}
	for _, paths := range [][]string{e.Sandbox.Filesystem.WriteOutside, e.Sandbox.Filesystem.ReadOutside} {
		for i, path := range paths {
			if paths[i], err = filepath.Abs(path); err != nil {
				return nil, "", err
			}
		}
	}
	switch {
	case *unconfined:
		e.Sandbox = environment.Sandbox{Mode: environment.ModeNone}
	case *readOnly:
		e.Sandbox.Mode = environment.ModeReadOnly
	}
	if e.Sandbox.Network.AllowHosts != nil {
		e.Sandbox.Network.Policy = environment.Restricted
	}
	return e, backend, nil
}

// openSeat offers no Change, as add-dir reaches only seats that have a record.
func openSeat(l Launch) (*Session, error) {
	h, err := startLines(l.Usher(l.args(seatHelper.Arg())...))
	if err != nil {
		return nil, err
	}
	return h.session(), nil
}
