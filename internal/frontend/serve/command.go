package serve

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/usher/usher/internal/sandbox"
)

const (
	// maxOutput is how much of each stream command/run returns.
	maxOutput = 1 << 20
	// runTimeout is the default for command/run, which holds up the server's end.
	runTimeout = 10 * time.Minute
	maxTimeout = 30 * 24 * time.Hour
)

// CommandParams are the params that command/run and command/start share.
type CommandParams struct {
	Argv      []string          `json:"argv"`
	Cwd       string            `json:"cwd"`
	Env       map[string]string `json:"env"`
	TimeoutMs int64             `json:"timeoutMs"`
}

func (p CommandParams) command() (sandbox.Command, error) {
	cmd := sandbox.Command{Argv: p.Argv, Dir: p.Cwd, Timeout: time.Duration(p.TimeoutMs) * time.Millisecond}
	if len(p.Argv) == 0 || p.Argv[0] == "" {
		return cmd, invalid("argv must name a program")
	}
	if p.TimeoutMs < 0 || p.TimeoutMs > maxTimeout.Milliseconds() {
		return cmd, invalid("timeoutMs must be between 0 and %d", maxTimeout.Milliseconds())
	}
	for name, value := range p.Env {
		if name == "" || strings.Contains(name, "=") {
			return cmd, invalid("%.100q is not the name of a variable", name)
		}
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd, nil
}

// RunParams are the params of command/run.
type RunParams struct {
	CommandParams
	Stdin    string `json:"stdin"`
	Encoding string `json:"encoding"` // of Stdin
}

// A RunResult is the result of command/run.
type RunResult struct {
	ExitCode  int    `json:"exitCode"`
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated"`
	TimedOut  bool   `json:"timedOut,omitempty"`
	Encoding  string `json:"encoding,omitempty"` // of both streams
}

// Run is command/run. A program that cannot be started gives 126 or 127, as
// in a shell.
func Run(ctx context.Context, sb *sandbox.Sandbox, p RunParams) (RunResult, error) {
	cmd, err := p.command()
	if err != nil {
		return RunResult{}, err
	}
	if cmd.Timeout == 0 {
		cmd.Timeout = runTimeout
	}
	stdin, err := decode(p.Stdin, p.Encoding)
	if err != nil {
		return RunResult{}, err
	} else if len(stdin) > 0 {
		cmd.Stdin = bytes.NewReader(stdin)
	}
	r, err := sb.Run(ctx, cmd, maxOutput)
	if unstarted := new(sandbox.StartError); errors.As(err, &unstarted) {
		return RunResult{ExitCode: unstarted.Status, Stderr: "usher: " + unstarted.Error() + "\n"}, nil
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return RunResult{}, err
	}
	if r.Truncated {
		r.Stdout, r.Stderr = wholeRunes(r.Stdout), wholeRunes(r.Stderr)
	}
	texts, encoding := encode(r.Stdout, r.Stderr)
	return RunResult{r.Code, texts[0], texts[1], r.Truncated, r.TimedOut, encoding}, nil
}

// wholeRunes drops a character that the limit cut in two, so text stays text.
func wholeRunes(output []byte) []byte {
	for cut := 0; cut < utf8.UTFMax && len(output) == maxOutput; cut++ {
		if text := output[:len(output)-cut]; utf8.Valid(text) {
			return text
		}
	}
	return output
}
