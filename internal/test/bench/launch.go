package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
)

const bare = "bare bubblewrap"

// bubblewrap is the least that confines writes, processes and the network.
func bubblewrap(workspace string) prefix {
	return prefix{"bwrap", "--ro-bind", "/", "/", "--bind", workspace, workspace, "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--die-with-parent"}
}

// allowedHost is named in policies, and never contacted.
const allowedHost = "example.com"

func launch(w *world, hosts int) ([]row, error) {
	var flags []string
	for i := range hosts {
		flags = append(flags, "--allow-host", fmt.Sprintf("h%d.%s", i, allowedHost))
	}
	return w.compareLaunch("`run -- /bin/true`, "+count(hosts, "allowed host"), flags, bare, bubblewrap(w.workspace), 200, 2.5)
}

// launchBesideAnother shows what a change costs, as the machine drifts too much to compare two runs.
func launchBesideAnother(w *world, _ int) ([]row, error) {
	other := w.usherRun()
	if other[0] = w.against; w.against == "" {
		return nil, errors.New("name the other binary with -against")
	}
	rows, err := w.compareLaunch("Launch, beside another build", nil, filepath.Base(w.against), other, 400, 1.1)
	if err == nil {
		rows[0].cost = cost{} // it has no larger size
	}
	return rows, err
}

func launchAmongFiles(w *world, files int) ([]row, error) {
	if err := w.linkFiles(files); err != nil {
		return nil, err
	}
	empty := filepath.Join(w.root, "empty")
	if err := os.Mkdir(empty, 0o700); err != nil {
		return nil, err
	}
	return w.compareLaunch("Launch in a workspace of "+count(files, "file"), nil, "an empty one", w.usherRun("-C", empty), 50, 1.5)
}

func launchWithRoots(w *world, roots int) ([]row, error) {
	var flags []string
	for i := range roots {
		dir := filepath.Join(w.root, "roots", strconv.Itoa(i))
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		flags = append(flags, "--add-dir", dir)
	}
	return w.compareLaunch("Launch with "+count(roots, "writable root"), flags, "none added", w.usherRun(), max(1, 3500/roots), 10)
}

// launchWithConversations has them on both sides of the wall, as after some use.
func launchWithConversations(w *world, n int) ([]row, error) {
	empty, stored := filepath.Join(w.root, "empty"), filepath.Join(w.home, ".claude", conversation.Claude().Dir(w.workspace))
	if err := errors.Join(os.Mkdir(empty, 0o700), os.MkdirAll(stored, 0o700)); err != nil {
		return nil, err
	}
	line := fmt.Sprintf(`{"type":"user","cwd":%q,"message":{"content":%q}}`+"\n", w.workspace, strings.Repeat("word ", 10_000))
	for i := range n {
		if err := os.WriteFile(fmt.Sprintf("%s/00000000-0000-4000-8000-%012d.jsonl", stored, i), []byte(line), 0o600); err != nil {
			return nil, err
		}
	}
	flags := []string{"--agent", "claude", "--env", "ANTHROPIC_API_KEY=made-up"}
	if _, err := race(1, w.spawn(append(w.usherRun(flags...), "/bin/true", "--continue"))); err != nil {
		return nil, err
	}
	return w.compareLaunch("An agent's launch with "+count(n, "stored conversation"), flags, "none", w.usherRun(append(flags, "-C", empty)...), 100, 1.2)
}

func (w *world) compareLaunch(work string, flags []string, name string, baseline prefix, rounds int, most float64) ([]row, error) {
	usher := w.usherRun(flags...)
	if err := w.checkConfining(usher, baseline); err != nil {
		return nil, err
	}
	t, err := race(w.rounds(rounds), w.spawn(usher), w.spawn(baseline))
	if err != nil {
		return nil, err
	}
	used, err := w.inSandbox(flags, func(prefix) error { return nil })
	return []row{compare(work, t[0].median(), name, t[1].median(), most).costing(t[0].median(), used)}, err
}
