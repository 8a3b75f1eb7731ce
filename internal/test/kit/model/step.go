package model

import (
	"fmt"
	"strings"
)

// A Step is the model's answer to one request.
type Step struct {
	play func(Request) (reply, error)
}

// A reply is a text, a tool call or a failure, in no particular wire format.
type reply struct {
	text   string
	call   tool
	input  string // JSON arguments, or a program for Codex's exec tool
	status int
	lookup bool // the call only loads the tool, so the step is played again
	wait   func()
}

func fixed(r reply) Step {
	return Step{func(Request) (reply, error) { return r, nil }}
}

// Text ends the turn with this text.
func Text(text string) Step { return fixed(reply{text: text}) }

// Echo ends the turn with this text and then the request's key, as a careless
// provider might.
func Echo(text string) Step {
	return Step{func(r Request) (reply, error) { return reply{text: text + " " + r.Key()}, nil }}
}

// Status fails the request with this HTTP status.
func Status(code int) Step { return fixed(reply{status: code}) }

// Forced calls a tool by this exact name, whether or not it was offered.
func Forced(name, jsonArgs string) Step {
	return fixed(reply{call: tool{name: name}, input: jsonArgs})
}

// Code runs JavaScript in Codex's exec tool.
func Code(program string) Step {
	return Step{func(r Request) (reply, error) {
		exec, ok := r.find(func(t tool) bool { return t.name == "exec" })
		if !ok {
			return reply{}, fmt.Errorf("no exec tool among %q", r.Tools)
		}
		exec.freeform = true
		return reply{call: exec, input: program}, nil
	}}
}

// Shell calls whichever shell tool the CLI offers.
func Shell(command string) Step {
	return Step{func(r Request) (reply, error) {
		shell, ok := r.find(tool.isShell)
		switch {
		case !ok:
			return reply{}, fmt.Errorf("no shell tool among %q", r.Tools)
		case shell.name == "exec_command":
			// Without the long yield, a slow command is answered as still running.
			return r.call(shell, `{"yield_time_ms":30000,"cmd":`+quote(command)+`}`)
		default:
			return r.call(shell, `{"command":`+quote(command)+`}`)
		}
	}}
}

// Tool calls the tool whose name ends in suffix, however the CLI offers it.
func Tool(suffix, jsonArgs string) Step {
	return Step{func(r Request) (reply, error) {
		if t, ok := r.find(func(t tool) bool { return strings.HasSuffix(t.fullName(), suffix) }); ok {
			return r.call(t, jsonArgs)
		}
		// Codex lists MCP tools only to the programs that it runs.
		answer, err := Code(fmt.Sprintf("text(await tools[ALL_TOOLS.find(t => t.name.endsWith(%s)).name](%s))", quote(suffix), jsonArgs)).play(r)
		if err != nil {
			return reply{}, fmt.Errorf("no tool ending in %q among %q", suffix, r.Tools)
		}
		return answer, nil
	}}
}

// After returns the step, held back until wait has returned. The agent is then
// in the middle of its turn. wait does not run on the test's goroutine.
func (s Step) After(wait func()) Step {
	return Step{func(r Request) (reply, error) {
		answer, err := s.play(r)
		if !answer.lookup {
			answer.wait = wait
		}
		return answer, err
	}}
}

func (r Request) call(t tool, jsonArgs string) (reply, error) {
	switch {
	case t.deferred:
		return reply{call: tool{name: "ToolSearch"}, input: `{"query":` + quote("select:"+t.name) + `}`, lookup: true}, nil
	case t.nested:
		return Code(fmt.Sprintf("// @exec: {\"yield_time_ms\": 60000}\ntext(await tools.%s(%s))", t.name, jsonArgs)).play(r)
	default:
		return reply{call: t, input: jsonArgs}, nil
	}
}
