package shell

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/sandbox"
)

// readCommand reads lines until the shell's syntax is complete. Only the
// first can be a slash command, so a here-document may hold anything.
func readCommand(ctx context.Context, sb *sandbox.Sandbox, c console) (string, error) {
	line, err := c.readLine(ctx, false)
	if _, _, isSlash := slashCommand(line); err != nil || isSlash {
		return line, err
	}
	var text strings.Builder
	var refused error
	var awaited string
	for {
		if text.WriteString(line); text.Len() > rpc.MaxMessage {
			return "", rpc.ErrTooLong
		}
		if strings.Contains(line, awaited) {
			var more bool
			if more, awaited = incomplete(ctx, sb, text.String()); !more {
				break
			}
		}
		text.WriteByte('\n')
		switch line, err = c.readLine(ctx, true); {
		case errors.As(err, new(badLine)):
			// Read on to its end, or the rest would be taken for commands.
			line, refused = "", cmp.Or(refused, err)
		case errors.Is(err, io.EOF):
			return "", cmp.Or[error](refused, badLine{errors.New("the input ended in the middle of a command, which was not run")})
		case err != nil:
			return "", err
		}
	}
	if strings.ContainsRune(text.String(), 0) {
		return "", badLine{errors.New("a command cannot hold a NUL byte; is the input UTF-16, or binary?")}
	}
	return text.String(), refused
}

// incomplete asks a second shell whether the text stops in mid-command. Within
// a here-document bash also names the word that ends it, and there is no need
// to ask again before a line has that word.
func incomplete(ctx context.Context, sb *sandbox.Sandbox, text string) (more bool, awaited string) {
	if (len(text)-len(strings.TrimRight(text, `\`)))%2 == 1 {
		return true, ""
	}
	check := sandbox.Command{Argv: []string{job.Shell(sb), "-n"}, Env: []string{"LC_ALL=C"}, Timeout: time.Minute}
	complain := func(text string) string {
		check.Stdin = strings.NewReader(text + "\n")
		result, _ := sb.Run(ctx, check, 4096) // the lasting shell will report any trouble
		first, _, _ := strings.Cut(string(result.Stderr), "\n")
		return first
	}
	complaint := complain(text)
	if complaint == "" {
		// Only bash complains of an open here-document, but in any shell one
		// swallows a line that would be an error.
		return strings.Contains(text, "<<") && complain(text+"\n)") == "", ""
	}
	if _, rest, found := strings.Cut(complaint, "delimited by end-of-file (wanted `"); found {
		if word := strings.TrimSuffix(rest, "')"); strings.Contains(text, word) {
			return true, word
		}
	}
	for _, words := range []string{"end of file", "end-of-file", "unexpected eof", "unterminated", "missing '"} {
		if strings.Contains(strings.ToLower(complaint), words) {
			return true, ""
		}
	}
	return false, ""
}
