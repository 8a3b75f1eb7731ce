// Package job holds the kinds of confined process that several front ends need:
// one whose output is kept for later, and one that speaks JSON-RPC.
package job

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/tail"
)

// Shell returns the path of bash, or of sh in a sandbox without it.
func Shell(sb *sandbox.Sandbox) string {
	for _, path := range []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash", "/run/current-system/sw/bin/bash"} {
		if _, err := os.Stat(path); err == nil && sb.WhyPath(false, path).Allowed {
			return path
		}
	}
	return "/bin/sh"
}

// A Job is a command of which the latest output is kept, both streams in one.
type Job struct {
	out     tail.Buffer
	process *sandbox.Process
	done    chan struct{}
	exit    sandbox.Exit
	err     error
}

// Start starts a command, and keeps the last limit bytes of its output.
func Start(ctx context.Context, sb *sandbox.Sandbox, cmd sandbox.Command, limit int) (*Job, error) {
	j := &Job{out: tail.Buffer{Limit: limit}, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &j.out, &j.out
	process, err := sb.Start(ctx, cmd)
	if err != nil {
		return nil, err
	}
	j.process = process
	go func() {
		defer close(j.done)
		j.exit, j.err = process.Wait()
	}()
	return j, nil
}

// Done is closed when the command has ended.
func (j *Job) Done() <-chan struct{} { return j.done }

// Ended reports whether Done is closed.
func (j *Job) Ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// Wait waits for the command to end.
func (j *Job) Wait() (sandbox.Exit, error) {
	<-j.done
	return j.exit, j.err
}

// Kill ends the command and all that it started.
func (j *Job) Kill() {
	_ = j.process.Kill() // fails only if the sandbox has gone
	<-j.done
}

// Output returns the kept output as valid UTF-8, and how many bytes before it
// were dropped. With forget, the next call returns only what is new.
func (j *Job) Output(forget bool) (text string, dropped int) { return j.out.Text(forget) }

// MaxHeld is how many commands a front end keeps in the background.
const MaxHeld = 64

// A Table gives a client names for what runs in the background. The zero
// value is ready for use.
type Table[T any] struct {
	mu    sync.Mutex
	items map[string]T
}

// Add calls start with a new name if there is room, and keeps its result.
func (t *Table[T]) Add(start func(id string) (T, error)) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.items) >= MaxHeld {
		return "", fmt.Errorf("at the limit of %d background commands; end or release one first", MaxHeld)
	}
	id := strings.ToLower(rand.Text()[:10])
	item, err := start(id)
	if err != nil {
		return "", err
	}
	if t.items == nil {
		t.items = make(map[string]T)
	}
	t.items[id] = item
	return id, nil
}

// Get returns the item of that name.
func (t *Table[T]) Get(id string) (T, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	item, found := t.items[id]
	if !found {
		return item, fmt.Errorf("no command has the id %.40q; it may have ended", id)
	}
	return item, nil
}

// Remove frees a name.
func (t *Table[T]) Remove(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.items, id)
}
