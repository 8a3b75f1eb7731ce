//go:build unix

package supervisor

import (
	"errors"
	"slices"
	"syscall"
)

// errPaused refuses a command, as waiting would hold up the request to resume.
var errPaused = errors.New("the sandbox is paused while files are restored; try again in a moment")

// pause stops every process. Each call needs one of resume, even if it fails.
func (c *commands) pause() error {
	c.mu.Lock()
	c.pauses++
	first := c.pauses == 1
	c.mu.Unlock()
	if !first {
		return nil
	}
	return c.stopAll()
}

// stop stops a process, or a group if the number is negative. Its client is not
// told, as usher would then suspend itself too.
func (c *commands) stop(pid int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cmd := c.byPID[max(pid, -pid)]; cmd != nil {
		cmd.paused = true
	}
	if syscall.Kill(pid, syscall.SIGSTOP) == nil {
		c.stopped = append(c.stopped, pid)
	}
}

// resume continues children before their parents, so a shell never finds its job stopped.
func (c *commands) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses = max(0, c.pauses-1); c.pauses > 0 {
		return
	}
	for _, pid := range slices.Backward(c.stopped) {
		_ = syscall.Kill(pid, syscall.SIGCONT) // it may have been killed
	}
	c.stopped = nil
}
