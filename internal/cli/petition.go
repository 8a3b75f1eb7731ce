package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

const petitionHelp = `Inside a sandbox it asks the user, and exits 0 only once the grant is in force.
It waits for an answer if somebody is attached, or for as long as --wait says.`

// petitionFlags are those with which a grant command asks from inside.
type petitionFlags struct {
	reason string
	wait   time.Duration
}

func (f *petitionFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.reason, "reason", "", "inside: tell the user why, in `TEXT`")
	cmd.Flags().DurationVar(&f.wait, "wait", 0, "inside: wait up to `DURATION` for the answer")
}

func (f *petitionFlags) send(cmd *cobra.Command, change sandbox.Change, asJSON bool) error {
	for _, name := range []string{"user", "seat", "workspace", "name", "remove"} {
		if cmd.Flags().Changed(name) {
			return notInside(cmd.CommandPath() + " --" + name)
		}
	}
	if len(change.Targets) == 0 {
		return notInside(cmd.CommandPath() + " with no argument")
	}
	if f.wait < 0 {
		return usagef("--wait: %s is negative; write a duration, such as 90s or 2h", f.wait)
	}
	p := request.Petition{Kind: request.Kind(change.Kind), Targets: change.Targets, Reason: f.reason}
	if cmd.Flags().Changed("wait") {
		p.Wait = &f.wait
	}
	for i, typed := range p.Targets {
		if change.Kind.IsPath() && typed != "" {
			cwd, _ := unix.Getwd() // without one, a relative path is refused as no path
			p.Targets[i] = dirs.Dirs{Home: os.Getenv("HOME")}.Abs(typed, cwd)
		}
	}
	status := exitStatus(0)
	err := p.Send(os.Environ(), func(step request.Progress) {
		if step.NextCommand && !canAccess(step.Target, change.Kind) {
			step.State = request.Unanswered
			step.Message = printable.Quote(step.Target) + " was granted, but this backend cannot bring it to commands that are running; ask the user to restart this one"
		}
		if step.State != request.InForce && step.State != request.Waiting {
			status = statusFailed
		}
		switch {
		case asJSON:
			_ = json.NewEncoder(cmd.OutOrStdout()).Encode(step) // the status says it too
		case step.State == request.InForce:
			fmt.Fprintln(cmd.OutOrStdout(), step.Message)
		default:
			cmd.PrintErrln("usher:", step.Message)
		}
	})
	if err != nil {
		return err
	}
	return status
}

func canAccess(dir string, kind policy.Kind) bool {
	if kind == policy.Write {
		return unix.Access(dir, unix.W_OK) == nil
	}
	return unix.Access(dir, unix.R_OK) == nil
}
