package drive

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// A lineClient sends shell commands to a front end that reads lines.
type lineClient struct {
	*process
	lines *bufio.Reader
	mark  string
}

func startLines(cmd *exec.Cmd) (*lineClient, error) {
	p, err := start(cmd)
	if err != nil {
		return nil, err
	}
	return &lineClient{p, bufio.NewReader(p.out), rand.Text()}, nil
}

// send returns the output up to a mark that follows the line.
func (h *lineClient) send(line string) (string, error) {
	_, err := fmt.Fprintf(h.in, "%s\necho %s\n", line, h.mark)
	var output strings.Builder
	for err == nil {
		line, err = h.lines.ReadString('\n')
		line, last := strings.CutSuffix(line, h.mark+"\n")
		if output.WriteString(line); last {
			return output.String(), nil
		}
	}
	return "", h.broken(err)
}

func (h *lineClient) session() *Session {
	return &Session{Close: h.close, Run: func(script string) (string, error) {
		return h.send("sh -c " + policy.ShellWord(script) + " </dev/null 2>&1")
	}}
}

func openRun(l Launch) (*Session, error) {
	h, err := startLines(l.Usher(l.args("run", "--", "sh")...))
	if err != nil {
		return nil, err
	}
	s := h.session()
	s.Change, s.Lasting = l.change, true
	return s, nil
}

func openExec(l Launch) (*Session, error) {
	name := "exec-" + rand.Text()[:8]
	l.Flags = append([]string{"--name", name}, l.Flags...)
	s, err := openRun(l)
	if err == nil {
		_, err = s.Run(":") // the sandbox is up once it has answered
	}
	if err != nil {
		return nil, err
	}
	s.Lasting = false
	s.Run = func(script string) (string, error) {
		out, err := l.Usher("exec", name, "--", "sh", "-c", script).CombinedOutput()
		const refused = 125
		if exit := new(exec.ExitError); errors.As(err, &exit) && exit.ExitCode() != refused {
			err = nil
		} else if err != nil {
			err = fmt.Errorf("%w: %s", err, out)
		}
		return string(out), err
	}
	return s, nil
}

func openShell(l Launch) (*Session, error) {
	h, err := startLines(l.Usher(l.args("shell")...))
	if err != nil {
		return nil, err
	}
	s := h.session()
	s.Change = func(verb, dir string) error {
		_, err := h.send(slashLine(verb, dir))
		return err
	}
	return s, nil
}

func slashLine(verb, dir string) string { return "/" + verb + " --no-save " + policy.ShellWord(dir) }
