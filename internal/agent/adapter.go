// Package agent knows the coding agents' command-line programs: what each
// needs in a sandbox, how to start it, and how to read its answer.
//
// An Adapter reads the user's setup outside, without side effects, and yields a
// Profile. Opening the Profile gives an Instance: a state directory in the
// private home, with a stand-in wherever the agent had a key or a login. The
// agent chooses among those as it does alone. This package says where each may
// go (see Profile.bind), and the proxy swaps in the value on the way out. The
// package starts no process and enforces nothing itself.
package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/agent/description"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

// An Adapter stands for one kind of agent.
type Adapter struct {
	Name        string
	RuntimeType string // what a Commonly server calls it
	Tested      string // the version that the tests run
	TakesMCP    bool

	pkg     string   // the npm package that installs it
	aliases []string // other programs that embed it
	efforts []string
	// Chatter names the hosts that it tries once by itself at each start, and does without.
	Chatter []string
	// The agent's directory is usualDir in the home, unless dirVariable moves it.
	usualDir, dirVariable string
	conversations         *conversation.Format // nil if usher cannot read them
	// modelRequests replaces the usual patterns of IsModelRequest.
	modelRequests []string
	survey        func(*Profile) (cli, error)
	description   *description.Agent // nil for an adapter in code
}

// A cli is one agent as the user has set it up.
type cli interface {
	// environ returns the variables that lead it to its state and its models.
	environ(*Instance) []string
	// configure writes its files into the state directory.
	configure(*Instance, []Server) error
	// arguments returns the user's, with what keeps its own sandbox off.
	arguments(in *Instance, args []string) ([]string, error)
	// headless prepares one turn.
	headless(in *Instance, t Turn, readable []string) (*Launch, error)
}

func adapters() []*Adapter {
	return []*Adapter{claudeAdapter(), codexAdapter(), piAdapter(), stubAdapter()}
}

// Names lists the agents that can be seats, the stub last.
func Names() []string {
	var names []string
	for _, a := range adapters() {
		names = append(names, a.Name)
	}
	return names
}

// Lookup returns one of Names. A Catalog knows the other agents too.
func Lookup(name string) (*Adapter, error) {
	for _, a := range adapters() {
		if a.Name == name {
			return a, nil
		}
	}
	if slices.Contains(description.BuiltinNames(), name) {
		return nil, notASeat(name)
	}
	return nil, fmt.Errorf("%q is not an agent that usher knows; choose one of %s", name, strings.Join(Names(), ", "))
}

// Recognise returns the adapter for a command by its program's name, or nil.
func Recognise(argv []string) *Adapter {
	for _, a := range adapters() {
		if a.isProgram(argv) || a.isEmbedded(argv) {
			return a
		}
	}
	return nil
}

// isProgram reports whether argv starts the CLI itself, and so takes its flags.
func (a *Adapter) isProgram(argv []string) bool {
	if len(argv) > 0 && a.description != nil {
		return a.description.Starts(filepath.Base(argv[0]))
	}
	return a.pkg != "" && len(argv) > 0 && filepath.Base(argv[0]) == a.Name
}

// isEmbedded reports whether argv starts a program with its own copy of the CLI.
func (a *Adapter) isEmbedded(argv []string) bool {
	return len(argv) > 0 && slices.Contains(a.aliases, filepath.Base(argv[0]))
}

// Command returns the program to run, or nil if the agent is part of usher.
func (a *Adapter) Command() []string {
	if a.pkg == "" {
		return nil
	}
	return []string{a.Name}
}

// Installed returns an error unless the program is on env's PATH.
func (a *Adapter) Installed(env dirs.Environ) error {
	if a.pkg == "" || a.program(env) != "" {
		return nil
	}
	return fmt.Errorf("%s is not on PATH; install it with: npm install -g %s", a.Name, a.pkg)
}

// program returns where the CLI is on env's PATH, or "".
func (a *Adapter) program(env dirs.Environ) string {
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		path := filepath.Join(dir, a.Name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(dir) && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// Version finds the version in what the program printed for --version. With
// public set it refuses one older than the tested version, because those may
// ignore a switch that the tool floor depends on.
func (a *Adapter) Version(output string, public bool) (string, error) {
	tested, _ := parseVersion(a.Tested)
	for word := range strings.FieldsSeq(output) {
		found, ok := parseVersion(word)
		if !ok {
			continue
		}
		version := fmt.Sprintf("%d.%d.%d", found[0], found[1], found[2])
		if public && slices.Compare(found, tested) < 0 {
			return version, fmt.Errorf("%s %s is older than %s, the first version known to hold the public tool floor; update it with: npm install -g %s",
				a.Name, version, a.Tested, a.pkg)
		}
		return version, nil
	}
	return "", fmt.Errorf("%s --version printed no version but %q; reinstall it with: npm install -g %s", a.Name, printable.Line(output), a.pkg)
}

func parseVersion(word string) ([]int, bool) {
	word, _, _ = strings.Cut(strings.TrimPrefix(word, "v"), "-")
	var numbers []int
	for part := range strings.SplitSeq(word, ".") {
		n, err := strconv.Atoi(part)
		if err != nil {
			return nil, false
		}
		numbers = append(numbers, n)
	}
	return numbers, len(numbers) == 3
}

func notASeat(name string) error {
	return fmt.Errorf("%s cannot be a seat, as nothing holds it to the tool floor; choose one of %s", name, strings.Join(Names(), ", "))
}
