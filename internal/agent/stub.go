package agent

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/usher/usher/internal/sys/reexec"
)

// Stub is an agent without a model. It answers with the prompt's last line,
// which shows that a seat works from the room to the jail and back.
const Stub reexec.Helper = "stub"

func init() { Stub.Handle(runStub) }

func runStub([]string) int {
	prompt, err := io.ReadAll(io.LimitReader(os.Stdin, maxEvent))
	if err == nil {
		text := strings.TrimSpace(string(prompt))
		err = json.NewEncoder(os.Stdout).Encode("stub: " + text[strings.LastIndexByte(text, '\n')+1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func stubAdapter() *Adapter {
	return &Adapter{
		Name: "stub", RuntimeType: "stub", efforts: []string{"low", "medium", "high", "xhigh", "max"},
		survey: func(*Profile) (cli, error) { return stub{}, nil },
	}
}

type stub struct{}

func (stub) environ(*Instance) []string { return nil }

func (stub) configure(*Instance, []Server) error { return nil }

func (stub) arguments(_ *Instance, args []string) ([]string, error) { return args, nil }

func (stub) headless(_ *Instance, t Turn, _ []string) (*Launch, error) {
	return newLaunch(nil, t.Prompt, func(o *outcome, text string) { o.Text, o.done = text, true }), nil
}
