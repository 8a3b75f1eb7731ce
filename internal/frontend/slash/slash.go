// Package slash holds the commands with which a user sees and changes the
// policy from a prompt. Only text that the user typed may be given to it.
package slash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/panics"
	"github.com/usher/usher/internal/sys/printable"
)

// A Command is one slash command.
type Command struct {
	Name, Usage, Summary string
	run                  func(context.Context, Command, *sandbox.Sandbox, []string) (string, error)
}

// Commands returns them all, in the order of the help.
func Commands() []Command {
	return []Command{
		{"add-dir", "[--read-only] [--user|--no-save] [DIR...]", "Make directories writable now, or list those that are", change(policy.Write, false)},
		{"remove-dir", "[--user|--no-save] DIR...", "Take added directories away again", change(policy.Write, true)},
		{"allow-host", "[--user|--no-save] [HOST...]", "Let the sandbox reach hosts now, or list those that it can", change(policy.Host, false)},
		{"remove-host", "[--user|--no-save] HOST...", "Take allowed hosts away again", change(policy.Host, true)},
		{"publish", "[--remove] [--no-save] [[OUTSIDE:]INSIDE...]", "Make a server inside reachable outside, or list such ports", change(policy.Port, false)},
		{"forward", "[--remove] [--no-save] [OUTSIDE[:INSIDE]...]", "Make a server outside reachable inside, or list such ports", change(policy.Port, false)},
		{"requests", "", "List what the sandbox has asked for", requests},
		{"approve", "ID [--save]", "Grant a request", answer(true)},
		{"deny", "ID", "Turn a request down", answer(false)},
		{"checkpoints", "", "List the recorded states of the workspace", checkpoints},
		{"diff", "[ID] [--stat] [-- PATH...]", "Show what has changed since a checkpoint, by default the run's first", diff},
		{"undo", "[ID] [--yes] [-- PATH...]", "Show what going back to a checkpoint would change; with --yes, do it", undo},
		{"permissions", "", "Show the policy in force, with the source of each rule", permissions},
		{"why", "read PATH | write PATH | net HOST | env NAME", "Explain one decision, and how to change it", why},
	}
}

// Split returns the name and the rest of a line that has the form of a slash
// command. A path such as /bin/ls does not.
func Split(line string) (name, rest string, ok bool) {
	line, ok = strings.CutPrefix(strings.TrimSpace(line), "/")
	name = line
	if end := strings.IndexFunc(line, unicode.IsSpace); end >= 0 {
		name, rest = line[:end], strings.TrimSpace(line[end:])
	}
	return name, rest, ok && name != "" && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz-") == ""
}

// Find returns the command of that name.
func Find(name string) (Command, bool) {
	for _, c := range Commands() {
		if c.Name == name {
			return c, true
		}
	}
	return Command{}, false
}

// Run carries the command out and returns the reply. With an error, the reply
// says what part was done.
func (c Command) Run(ctx context.Context, sb *sandbox.Sandbox, rest string) (_ string, err error) {
	defer panics.Recover(func(bug *panics.Error) {
		sb.ReportPanic(bug)
		err = bug
	})
	args, err := words(rest)
	if err != nil {
		return "", err
	}
	reply, err := c.run(ctx, c, sb, args)
	return strings.TrimRight(reply, "\n"), err
}

func (c Command) misused() error {
	return errors.New(strings.TrimSpace("usage: /" + c.Name + " " + c.Usage))
}

func change(kind policy.Kind, remove bool) func(context.Context, Command, *sandbox.Sandbox, []string) (string, error) {
	return func(ctx context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
		if len(args) == 0 && !remove {
			return list(sb, kind), nil
		}
		change := sandbox.Change{Kind: kind, Remove: remove}
		for _, arg := range args {
			switch {
			case arg == "--user" && kind != policy.Port:
				change.User = true
			case arg == "--read-only" && c.Name == "add-dir":
				change.Kind = policy.Read
			case arg == "--remove" && kind == policy.Port:
				change.Remove = true
			case arg == "--no-save":
				change.NoSave = true
			case arg == "" || strings.HasPrefix(arg, "--"):
				return "", c.misused()
			case kind == policy.Port:
				change.Targets = append(change.Targets, c.Name+":"+arg)
			default:
				change.Targets = append(change.Targets, arg)
			}
		}
		if len(change.Targets) == 0 || change.User && change.NoSave {
			return "", c.misused()
		}
		if kind == policy.Write {
			change.Targets = rejoin(change.Targets, func(path string) bool { return isDir(sb, path) })
		}
		outcome, err := sb.Change(ctx, change)
		return outcome.String(), err
	}
}

// rejoin reads unquoted words as one name with spaces, if only that reading
// can work.
func rejoin(targets []string, isDir func(string) bool) []string {
	for _, target := range targets {
		if whole := strings.Join(targets, " "); !isDir(target) && isDir(whole) {
			return []string{whole}
		}
	}
	return targets
}

func isDir(sb *sandbox.Sandbox, path string) bool {
	info, err := os.Stat(dirs.Dirs{Home: sb.Policy().Frame().Home}.Abs(path, sb.Workspace()))
	return err == nil && info.IsDir()
}

func list(sb *sandbox.Sandbox, kind policy.Kind) string {
	if !sb.Confined() {
		return "Nothing is confined: commands can reach all that you can."
	}
	none := map[policy.Kind]string{policy.Write: "No directory is writable.", policy.Host: "No host is allowed.", policy.Port: "No port is open."}[kind]
	var lines strings.Builder
	for _, r := range sb.Report().Grants(kind) {
		fmt.Fprintf(&lines, "%s  (%s)\n", printable.Quote(r.Target), printable.Quote(r.Source))
	}
	return cmp.Or(lines.String(), none)
}

func permissions(_ context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	if len(args) > 0 {
		return "", c.misused()
	}
	var text strings.Builder
	err := sb.Report().WriteText(&text)
	return text.String(), err
}

func why(_ context.Context, c Command, sb *sandbox.Sandbox, args []string) (string, error) {
	var d policy.Decision
	var err error
	switch {
	case len(args) == 2 && (args[0] == "net" || args[0] == "env"):
		d, err = sb.Why(sandbox.Question{Access: args[0], Target: args[1]})
	case len(args) >= 2 && (args[0] == "read" || args[0] == "write"):
		d = sb.WhyPath(args[0] == "write", strings.Join(args[1:], " "))
	default:
		err = c.misused()
	}
	if err != nil {
		return "", err
	}
	verdict := "denied"
	if d.Allowed {
		verdict = "allowed"
	}
	return verdict + ": " + printable.Quote(d.Reason) + "\n" + printable.Quote(d.Hint), nil
}

// words splits as a shell does at spaces, quotes and backslashes. It expands
// nothing, since the variables and files that it would use are the sandbox's.
func words(text string) ([]string, error) {
	var all []string
	var word strings.Builder
	var quote rune
	var inWord, escaped bool
	for _, r := range text {
		switch {
		case escaped:
			if quote == '"' && r != '"' && r != '\\' {
				word.WriteByte('\\')
			}
			word.WriteRune(r)
			escaped = false
		case r == '\\' && quote != '\'':
			escaped, inWord = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote, inWord = r, true
		case quote != 0 || !unicode.IsSpace(r):
			word.WriteRune(r)
			inWord = true
		case inWord:
			all, inWord = append(all, word.String()), false
			word.Reset()
		}
	}
	switch {
	case quote != 0:
		return nil, fmt.Errorf("the %c is not closed; put a name that holds one in the other kind of quotes", quote)
	case escaped:
		return nil, errors.New("nothing follows the last backslash")
	case inWord:
		all = append(all, word.String())
	}
	return all, nil
}
