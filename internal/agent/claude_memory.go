package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/agent/conversation"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/atomicfile"
)

// maxMemories bounds the files of one project's memory.
const maxMemories = 500

// copyMemory brings Claude Code's memory of this project in. It is a copy, so
// that the agent can add to it; what it adds stays inside.
func (c *claude) copyMemory(in *Instance) error {
	project := conversation.Claude().Dir(mainWorktree(in.request.Workspace))
	outside := filepath.Join(in.Profile.dir, project, "memory")
	if in.userHides(in.files.Find(outside).Path) || in.files.Find(outside).Steerable(in.everWritable) != "" {
		return nil
	}
	// last holds the files as they were outside at the last launch.
	root, inside, last := in.state.history, path.Join(project, "memory"), path.Join(project, ".memory-outside")
	lastFS, _ := fs.Sub(root.FS(), last) // the name is valid
	names := slices.Concat(filesIn(os.DirFS(outside)), filesIn(lastFS))
	slices.Sort(names)
	var problems error
	for _, name := range slices.Compact(names) {
		now, _ := survey.ReadFile(filepath.Join(outside, name)) // nil if it was removed
		before := readIn(root, path.Join(last, name))
		if bytes.Equal(now, before) {
			continue
		}
		merged := mergeLines(now, before, readIn(root, path.Join(inside, name)))
		problems = errors.Join(problems, writeOrRemove(root, path.Join(inside, name), merged), writeOrRemove(root, path.Join(last, name), now))
	}
	return problems
}

// mergeLines returns the text from outside, and then the lines added inside.
func mergeLines(outside, before, inside []byte) []byte {
	known := map[string]bool{}
	for line := range strings.Lines(string(outside) + "\n" + string(before)) {
		known[strings.TrimSpace(line)] = true
	}
	merged := bytes.Clone(outside)
	for line := range strings.Lines(string(inside)) {
		if known[strings.TrimSpace(line)] {
			continue
		}
		if len(merged) > 0 && !bytes.HasSuffix(merged, []byte("\n")) {
			merged = append(merged, '\n')
		}
		merged = append(merged, line...)
	}
	return merged
}

func filesIn(dir fs.FS) []string {
	var names []string
	visited := 0
	if info, err := fs.Stat(dir, "."); err != nil || !info.IsDir() {
		return nil
	}
	_ = fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		visited++
		if err != nil || visited > maxMemories {
			return fs.SkipAll
		}
		if entry.Type().IsRegular() {
			names = append(names, name)
		}
		return nil
	})
	return names
}

func writeOrRemove(root *os.Root, name string, text []byte) error {
	if len(text) == 0 {
		return root.RemoveAll(name)
	}
	if err := makeParents(root, name); err != nil {
		return err
	}
	return atomicfile.WriteIn(root, name, text, atomicfile.Options{})
}

// mainWorktree returns the directory by which Claude Code knows a project: the
// top of its repository's main worktree, or else the workspace.
func mainWorktree(workspace string) string {
	for dir := workspace; dir != "/"; dir = filepath.Dir(dir) {
		pointer := filepath.Join(dir, ".git")
		if !survey.Exists(pointer) {
			continue
		}
		text, _ := survey.Head(pointer, 4<<10)
		admin := strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:"))
		main, _, linked := strings.Cut(admin, "/.git/worktrees/")
		// A sandbox can write the pointer, but not the other repository's answer.
		if back, _ := survey.Head(filepath.Join(admin, "gitdir"), 4<<10); linked && admin == filepath.Clean(admin) && strings.TrimSpace(string(back)) == pointer {
			return main
		}
		return dir
	}
	return workspace
}
