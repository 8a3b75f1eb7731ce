// Package clone makes a workspace out of a user's git checkout.
//
// Git runs outside any sandbox here, so it is given only what no sandbox can
// make run: the checkout is read as a remote, with hooks off, and git is never
// started in a clone once that has been handed over.
package clone

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy/secret/gitremote"
	"github.com/usher/usher/internal/sandbox/resolve"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
	"github.com/usher/usher/internal/sys/tail"
)

// Remote is what a clone calls the checkout's remote.
const Remote = "origin"

const timeout = 30 * time.Minute

// A Checkout is a repository that has a commit to clone.
type Checkout struct {
	Top string // real
	URL string // of its remote, without credentials; "" if it has none

	remote string
	git    git
	env    dirs.Environ
}

// Find returns the checkout that dir lies in.
func Find(ctx context.Context, env dirs.Environ, dir string) (*Checkout, error) {
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("there is no directory %s", printable.Quote(dir))
	}
	g, err := findGit(env)
	if err != nil {
		return nil, err
	}
	c := &Checkout{git: g, env: env}
	if c.Top, err = g.run(ctx, dir, "rev-parse", "--show-toplevel"); err != nil {
		return nil, fmt.Errorf("%s is not a git checkout (%w)", printable.Quote(dir), err)
	}
	if _, err := g.run(ctx, c.Top, "rev-parse", "--verify", "HEAD"); err != nil {
		return nil, fmt.Errorf("%s has no commit yet", printable.Quote(c.Top))
	}
	listed, err := g.run(ctx, c.Top, "remote")
	switch remotes := strings.Fields(listed); {
	case slices.Contains(remotes, Remote):
		c.remote = Remote
	case len(remotes) == 1:
		c.remote = remotes[0]
	default:
		return c, err
	}
	address, err := g.run(ctx, c.Top, "remote", "get-url", "--", c.remote)
	c.URL = withoutCredentials(address, c.Top)
	return c, err
}

// CheckRemote returns an error unless the user's login may go to URL. A sandbox
// that once ran in the checkout could have chosen it.
func (c *Checkout) CheckRemote() error {
	if c.URL == "" {
		return fmt.Errorf("%s has no remote named %s; add one", printable.Quote(c.Top), Remote)
	}
	at, err := resolve.Locate(resolve.Options{Workspace: c.Top, Environ: c.env})
	if err != nil {
		return err
	}
	pinned, err := at.PinRemote(c.remote)
	if err != nil {
		return err
	}
	if address, err := gitremote.ParseAddress(c.URL); err != nil || !address.SameRepository(pinned) {
		return fmt.Errorf("git takes the remote %s for %s, and its config file says %s; give it one plain URL", c.remote, printable.Quote(c.URL), pinned)
	}
	return nil
}

func withoutCredentials(address, top string) string {
	if strings.HasPrefix(address, ".") {
		return filepath.Join(top, address)
	}
	if !strings.Contains(address, "://") {
		return address // a path, or user@host:path
	}
	u, err := url.Parse(address)
	if err != nil {
		return "" // there is no telling which part is secret
	}
	user := u.User.Username()
	u.User, u.RawQuery = nil, ""
	if u.Scheme == "ssh" && user != "" { // over HTTP, a token can stand in a user's place
		u.User = url.User(user)
	}
	return u.String()
}

// Clone copies the checkout's last commit and its history to dir, which must
// not exist, on a new branch. The clone shares no file with the checkout. It
// appears whole or not at all. The caller keeps two calls for one dir apart.
func (c *Checkout) Clone(ctx context.Context, dir, branch string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	draft := dir + ".partial"
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o700)); err != nil {
		return err
	}
	defer os.RemoveAll(draft)
	steps := [][]string{
		{"clone", "--quiet", "--no-local", "--single-branch", "--no-recurse-submodules", "--template=", "--origin=" + Remote, "--", c.Top, "."},
		{"remote", "remove", Remote},
		{"checkout", "--quiet", "-B", branch},
		{"config", "push.default", "current"},
	}
	if c.URL != "" {
		steps = append(steps, []string{"remote", "add", "--", Remote, c.URL})
	}
	if c.URL != "" && c.remote != "" {
		theirs, ours := "refs/remotes/"+c.remote+"/", "refs/remotes/"+Remote+"/"
		steps = append(steps,
			[]string{"fetch", "--quiet", "--no-auto-gc", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow", c.Top, theirs + "*:" + ours + "*", "^" + theirs + "HEAD"})
		if head, err := c.git.run(ctx, c.Top, "symbolic-ref", theirs+"HEAD"); err == nil {
			steps = append(steps, []string{"symbolic-ref", ours + "HEAD", ours + strings.TrimPrefix(head, theirs)})
		}
	}
	for _, args := range steps {
		if _, err := c.git.run(ctx, draft, args...); err != nil {
			return err
		}
	}
	for _, name := range []string{"hooks", "info"} { // tools expect them, and a template would bring the user's hooks
		if err := os.MkdirAll(filepath.Join(draft, ".git", name), 0o755); err != nil {
			return err
		}
	}
	return os.Rename(draft, dir)
}

type git struct {
	path string
	env  []string
}

func findGit(outside dirs.Environ) (git, error) {
	at, err := resolve.Locate(resolve.Options{Bare: true, Environ: outside})
	if err != nil {
		return git{}, err
	}
	path, env, err := (&resolve.Declaration{Location: at}).Runner().Program("git")
	env = slices.DeleteFunc(env, func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG_")
	})
	// A committed .lfsconfig could send Git LFS to any host.
	return git{path, append(env, "GIT_LFS_SKIP_SMUDGE=1", "GIT_TERMINAL_PROMPT=0", "GIT_NO_LAZY_FETCH=1", "LC_ALL=C")}, err
}

func (g git) run(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, g.path, slices.Concat([]string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false"}, args)...)
	stdout, stderr := &tail.Buffer{Limit: 64 << 10}, &tail.Buffer{Limit: 1 << 10}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, g.env, stdout, stderr, time.Second
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("git %s: %s", args[0], cmp.Or(printable.Line(stderr.String()), err.Error()))
	}
	return strings.TrimSuffix(stdout.String(), "\n"), nil
}
