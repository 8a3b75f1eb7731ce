package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/frontend/plugin"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/printable"
)

// openSandbox opens a front end's sandbox, with argv as its main program if it has
// one. It tells the user of notes now and of alerts later. done closes it all.
func openSandbox(cmd *cobra.Command, flags *sandbox.Options, frontEnd string, argv []string) (sb *sandbox.Sandbox, done func(), err error) {
	opts := *flags
	opts.FrontEnd, opts.Command = frontEnd, argv
	opts.Progress = showProgress(cmd.ErrOrStderr())
	if sb, err = sandbox.Open(cmd.Context(), opts); err != nil {
		return nil, nil, err
	}
	stderr := cmd.ErrOrStderr()
	for _, line := range sb.Announce(sb.Warnings()...) {
		printLines(stderr, line)
	}
	sb.OnAlert(func(e sandbox.Event) { printEvent(stderr, e) })
	stopPlugins, err := plugin.Start(cmd.Context(), sb, stderr)
	if err != nil {
		sb.Close()
		return nil, nil, err
	}
	return sb, func() {
		stopPlugins()
		if err := sb.Close(); err != nil {
			printError(stderr, err)
		}
		printRecorded(stderr, sb)
		settleHeld(cmd, sb)
	}, nil
}

func printEvent(w io.Writer, e sandbox.Event) {
	line := printable.Quote(e.Text())
	if e.Kind == sandbox.Alert {
		line = paint(w, red, "WARNING:") + " " + line
	}
	printLines(w, line)
}

// printLines writes a message of usher's while a command may have the terminal raw.
func printLines(w io.Writer, text string) {
	if text = "usher: " + text + "\n"; isTerminal(w) {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	fmt.Fprint(w, text)
}
