package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

const (
	commandTimeout = 2 * time.Minute // time enough to unlock a password manager
	maxOutput      = 1 << 20
)

// A Command is a program that prints a secret.
type Command struct {
	Argv  []string
	Env   []string // added to the user's variables
	Stdin string
	// Starts holds the paths, or names on PATH, that the program may start in
	// turn. They are checked as it is.
	Starts []string
	// MaxOutput replaces the usual bound, in bytes.
	MaxOutput int
}

// ErrWritable is why a Runner refuses a command.
var ErrWritable = errors.New("is in a place that a sandbox can or could write, so it is not run outside; check it and move it elsewhere")

// A Runner runs commands outside the sandbox with the user's rights, so it
// keeps them from running anything that a sandbox wrote.
type Runner struct {
	Dirs  dirs.Dirs
	Env   dirs.Environ
	Roots []string // the real writable roots
	// OnceWritten reports whether a directory was a writable root of any sandbox.
	OnceWritten func(dir string) bool
}

// Run returns the command's output. It runs in /, where no project's files
// apply. An error holds none of the output, nor the arguments.
func (r Runner) Run(ctx context.Context, c Command) (string, error) {
	if len(c.Argv) == 0 {
		return "", errors.New("the command is empty")
	}
	env := r.environ()
	program, err := r.find(c.Argv[0], env)
	if err != nil {
		return "", err
	}
	if err := r.checkPaths(program, c.Argv[1:]); err != nil {
		return "", err
	}
	for _, word := range c.Starts {
		if strings.Contains(word, "/") {
			word = filepath.Join("/", r.Dirs.Expand(word))
		}
		if started, err := r.find(word, env); err == nil {
			if err := r.checkPaths(started, nil); err != nil {
				return "", err
			}
		}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commandTimeout, fmt.Errorf("no answer within %s", commandTimeout))
	defer cancel()
	stdout := limitedBuffer{limit: cmp.Or(c.MaxOutput, maxOutput)}
	cmd := exec.CommandContext(ctx, program, c.Argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", append(env, c.Env...), time.Second
	cmd.Stdin, cmd.Stdout = strings.NewReader(c.Stdin), &stdout
	// ErrWaitDelay means that it succeeded and left a daemon behind, as gpg does.
	if err := cmd.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return "", fmt.Errorf("%s failed: %w; run it yourself to see why", program, cmp.Or(context.Cause(ctx), err))
	}
	return stdout.text.String(), nil
}

// writable reports whether a sandbox can or could change what a path leads to.
func (r Runner) writable(path string) bool {
	view := survey.New(r.Dirs, r.Roots)
	for _, dir := range slices.Concat(policy.Lineage(filepath.Clean(path)), policy.Lineage(view.Real(path))) {
		if r.OnceWritten != nil && r.OnceWritten(dir) {
			view.AddRoot(dir)
		}
	}
	_, trusted := view.Follow(path)
	return !trusted
}

// pathsIn returns the absolute paths in a shell line, an option or a list.
func (r Runner) pathsIn(text string) []string {
	text = strings.NewReplacer("$HOME", "~", "${HOME}", "~", `"`, "", "'", "").Replace(text)
	words := strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(" \t\n:=;|&<>()`!", c) })
	var paths []string
	for _, word := range append(words, text) { // whole too, as a path may hold spaces
		if path := r.Dirs.Expand(word); filepath.IsAbs(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// environ leaves out what names a repository or leads into a writable place,
// as PYTHONPATH, NODE_OPTIONS or BASH_ENV may.
func (r Runner) environ() dirs.Environ {
	repository := []string{"GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_CONFIG", "PWD", "OLDPWD"}
	env := dirs.Environ{}
	for _, entry := range r.Env {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case name == "PATH":
			safe := slices.DeleteFunc(filepath.SplitList(value), func(dir string) bool { return !filepath.IsAbs(dir) || r.writable(dir) })
			env = append(env, "PATH="+strings.Join(safe, ":"))
		case name == "HOME", !slices.Contains(repository, name) && !slices.ContainsFunc(r.pathsIn(value), r.writable):
			env = append(env, entry)
		}
	}
	return env
}

func (r Runner) find(name string, env dirs.Environ) (string, error) {
	if name = r.Dirs.Expand(name); filepath.IsAbs(name) {
		return name, nil
	}
	if strings.Contains(name, "/") {
		return "", fmt.Errorf("%s is a relative path; name the program by an absolute one, outside the workspace", name)
	}
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if program, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return program, nil
		}
	}
	return "", fmt.Errorf("%s is not on PATH outside the directories that a sandbox can write; install it, or name it by its absolute path", name)
}

// checkPaths looks at the program, its interpreter, and what its arguments name.
func (r Runner) checkPaths(program string, args []string) error {
	paths := []string{program}
	head, _ := survey.Head(program, 256) // one that cannot be read fails when it is run
	if line, script := strings.CutPrefix(string(head), "#!"); script {
		line, _, _ = strings.Cut(line, "\n")
		paths = append(paths, r.pathsIn(line)...)
	}
	for _, arg := range args {
		paths = append(paths, r.pathsIn(arg)...)
	}
	if i := slices.IndexFunc(paths, r.writable); i >= 0 {
		return fmt.Errorf("%s %w", paths[i], ErrWritable)
	}
	return nil
}

type limitedBuffer struct {
	text  strings.Builder
	limit int
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.text.Len()+len(p) > b.limit {
		return 0, io.ErrShortWrite
	}
	return b.text.Write(p)
}
