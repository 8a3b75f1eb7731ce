// Package shell is a prompt over one lasting confined shell. usher reads each
// line itself, carries out slash commands, and hands the rest to that shell,
// which never gets usher's own input.
package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/usher/usher/internal/frontend/slash"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// A console is where lines come from: a terminal, or a script.
type console interface {
	// readLine returns io.EOF at the end, errInterrupted, or a badLine.
	readLine(ctx context.Context, continued bool) (string, error)
	// run gives the shell a command and waits for its status.
	run(ctx context.Context, command string) (int, error)
	renew(ctx context.Context, c console) error
	say(text string)
	warn(text string)
}

var errInterrupted = errors.New("interrupted")

// A badLine is input that is refused, after which reading goes on.
type badLine struct{ error }

// A shellExit reports that the shell has ended, with this status.
type shellExit int

func (e shellExit) Error() string { return fmt.Sprint("the shell ended with status ", int(e)) }

// Run reads lines until the input or the shell ends. The status is that of
// an exit command; without one it is 1 if a script's last line failed.
func Run(ctx context.Context, sb *sandbox.Sandbox, in, out, stderr *os.File) (status int, err error) {
	if term.IsTerminal(int(in.Fd())) && term.IsTerminal(int(out.Fd())) {
		err = interact(ctx, sb, in, out)
	} else {
		status, err = runScript(ctx, sb, in, out, stderr)
	}
	var exit shellExit
	switch {
	case ctx.Err() != nil:
		return 1, nil //nolint:nilerr // whoever stopped usher needs no message
	case errors.As(err, &exit):
		return int(exit), nil
	}
	return min(status, 1), err
}

// loop returns the status of the last line.
func loop(ctx context.Context, sb *sandbox.Sandbox, c console) (status int, err error) {
	notices := watch(sb)
	defer notices.stop()
	changed := dirsWatcher(sb)
	catchUp := func() error {
		if !changed() {
			return nil
		}
		c.warn("usher: this backend needs a new shell for the change; variables carry over, and jobs end")
		return c.renew(ctx, c)
	}
	for {
		notices.flush(c)
		text, err := readCommand(ctx, sb, c)
		name, rest, isSlash := slashCommand(text)
		switch {
		case errors.Is(err, errInterrupted), err == nil && strings.TrimSpace(text) == "":
		case errors.As(err, new(badLine)):
			status = 1
			c.warn("usher: " + err.Error())
		case errors.Is(err, io.EOF), isSlash && (name == "exit" || name == "quit"):
			return status, nil
		case err != nil:
			return status, err
		case isSlash:
			status = runSlash(ctx, sb, c, name, rest)
			// Now, or background jobs would keep what was just removed.
			if err := catchUp(); err != nil {
				return status, err
			}
		default:
			if err := catchUp(); err != nil {
				return status, err
			}
			if status, err = c.run(ctx, text); err != nil {
				notices.flush(c)
				return status, err
			}
		}
	}
}

// dirsWatcher returns a function that reports, once, each change of directories
// that the backend cannot bring to a running shell.
func dirsWatcher(sb *sandbox.Sandbox) func() bool {
	if !sb.Confined() || sandbox.Has(sb.Report().Backend, "live-grants") {
		return func() bool { return false }
	}
	granted := func() []policy.Rule { return sb.Policy().Active(policy.Write, policy.Read) }
	last := granted()
	return func() bool {
		before := last
		last = granted()
		return !slices.EqualFunc(before, last, func(a, b policy.Rule) bool { return a.Kind == b.Kind && a.Target == b.Target })
	}
}

// slashCommand takes a name that is no command and no file for a slip.
func slashCommand(line string) (name, rest string, ok bool) {
	if name, rest, ok = slash.Split(line); !ok {
		return "", "", false
	}
	_, known := slash.Find(name)
	_, err := os.Lstat("/" + name)
	return name, rest, known || err != nil
}

func runSlash(ctx context.Context, sb *sandbox.Sandbox, c console, name, rest string) int {
	if name == "help" {
		c.say(slash.Help("/exit\tLeave, as exit and Ctrl-D do") + "\nPaths in these start at the workspace, wherever the shell is. Any other line is a shell command.")
		return 0
	}
	command, known := slash.Find(name)
	if !known {
		c.warn("usher: /" + name + " is not a command; /help lists them")
		return 1
	}
	reply, err := command.Run(ctx, sb, rest)
	if reply != "" {
		c.say(reply)
	}
	if err != nil {
		c.warn("usher: " + err.Error())
		return 1
	}
	return 0
}

// maxNotices is how many denials are shown after one command.
const maxNotices = 8

// notices hold what the sandbox reports until the user can be shown it.
type notices struct {
	stop  func()
	mu    sync.Mutex
	lines []string
}

func watch(sb *sandbox.Sandbox) *notices {
	n := new(notices)
	n.stop = sb.Subscribe(func(e sandbox.Event) {
		n.mu.Lock()
		defer n.mu.Unlock()
		line := "usher: " + e.Text()
		if e.Kind == sandbox.Denied && len(n.lines) < maxNotices && !slices.Contains(n.lines, line) {
			n.lines = append(n.lines, line)
		}
	})
	return n
}

func (n *notices) flush(c console) {
	n.mu.Lock()
	lines := n.lines
	n.lines = nil
	n.mu.Unlock()
	for _, line := range lines {
		c.warn(line)
	}
}
