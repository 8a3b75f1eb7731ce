package held

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/sys/reexec"
)

// The last sandbox to end tidies up. If usher is killed, this helper does.
const tidyHelper reexec.Helper = "tidy"

func init() {
	tidyHelper.Handle(func(args []string) int {
		signal.Ignore(syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM) // a service manager signals us along with usher
		_, _ = io.Copy(io.Discard, os.Stdin)
		for try := 0; try < 20 && len(args) == 1 && inUse(args[0]); try++ { // usher's lock may outlast its pipe
			time.Sleep(10 * time.Millisecond)
		}
		if len(args) != 1 || tidy(args[0]) != nil {
			return 1
		}
		return 0
	})
}

// A claim says that a sandbox has an owner's copies mounted.
type claim struct {
	owner  string
	lock   *flock.Flock
	helper *exec.Cmd
}

func newClaim(owner string) (*claim, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	c := &claim{owner: owner, lock: flock.New(owner + "/in-use"), helper: exec.Command(self, tidyHelper.Arg(), owner)}
	c.helper.Dir, c.helper.Env, c.helper.SysProcAttr = "/", reexec.Environ(), &syscall.SysProcAttr{Setsid: true}
	if _, err = c.helper.StdinPipe(); err == nil {
		err = c.lock.RLock()
	}
	if err == nil {
		err = c.helper.Start()
	}
	if err != nil {
		return nil, errors.Join(err, c.lock.Close())
	}
	return c, nil
}

func (c *claim) release() error {
	err := errors.Join(c.lock.Close(), tidy(c.owner))
	_ = c.helper.Process.Kill()
	_ = c.helper.Wait()
	return err
}

func inUse(owner string) bool {
	lock := flock.New(owner + "/in-use")
	defer lock.Close()
	free, err := lock.TryLock()
	return err != nil || !free
}

// tidy removes the placeholders, and the copies that hold no change.
func tidy(owner string) error {
	return locked(owner, func() error {
		if inUse(owner) {
			return nil
		}
		all, failures := records(owner)
		for _, r := range all {
			err := removePlaceholder(r.path())
			if now, unread := r.look(); unread == nil && !now.pending() {
				now.Removed = false
				err = now.drop()
			} else if unread == nil && !now.stale {
				if err = errors.Join(err, now.mark()); err != nil {
					err = fmt.Errorf("git outside may take the held change to %s for yours: %w; settle it with usher approve %s", r.path(), err, r.Request.ID)
				}
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
}
