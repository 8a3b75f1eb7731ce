package main

import (
	"cmp"
	"fmt"
	"os"
	"sync"
	"time"
)

// A crowd is sandboxes that were started at once and now idle.
type crowd struct {
	running []*process
	failure error // of the first that did not start
	spent   time.Duration
}

func (w *world) gather(sandbox prefix, n int) *crowd {
	c := new(crowd)
	var mu sync.Mutex
	var starts sync.WaitGroup
	began := time.Now()
	for range n {
		starts.Go(func() {
			p, err := w.hold(sandbox)
			mu.Lock()
			defer mu.Unlock()
			if c.failure = cmp.Or(c.failure, err); err == nil {
				c.running = append(c.running, p)
			}
		})
	}
	starts.Wait()
	c.spent = time.Since(began)
	return c
}

// disperse ends the sandboxes, and returns how many ran and ended cleanly.
func (c *crowd) disperse() (succeeded int) {
	for _, p := range c.running {
		p.stdin.Close()
	}
	for _, p := range c.running {
		err := p.end()
		if c.failure = cmp.Or(c.failure, err); err == nil {
			succeeded++
		}
	}
	return succeeded
}

func launchAtOnce(w *world, n int) ([]row, error) {
	var used memory
	succeeded := n
	usher := func() (spent time.Duration, err error) {
		c := w.gather(w.usherRun("--allow-host", allowedHost), n)
		used, err = w.usherMemory()
		if succeeded = min(succeeded, c.disperse()); c.failure != nil {
			fmt.Fprintln(os.Stderr, "a launch failed:", c.failure)
		}
		return c.spent, err
	}
	baseline := func() (time.Duration, error) {
		c := w.gather(bubblewrap(w.workspace), n)
		c.disperse()
		return c.spent, c.failure
	}
	t, err := race(w.rounds(max(3, 350/n)), usher, baseline)
	if err != nil {
		return nil, err
	}
	r := compare(fmt.Sprintf("%d launches at once", n), t[0].median(), bare, t[1].median(), 0)
	r.usher, r.target = fmt.Sprintf("%d succeed, %s", succeeded, r.usher), "all succeed"
	r.met, r.failed = succeeded == n, succeeded < n
	return []row{r.costing(t[0].median(), used)}, nil
}

func idleSandboxes(w *world, n int) ([]row, error) {
	c := w.gather(w.usherRun("--allow-host", allowedHost), n)
	if !w.quick {
		time.Sleep(time.Second) // for what usher does after a launch
	}
	used, err := w.usherMemory()
	c.disperse()
	work := "An idle sandbox"
	if n > 1 {
		work = fmt.Sprintf("%d idle sandboxes", n)
	}
	r := row{work: work + ": usher and its init, proportional set size", usher: used.String(), target: "under 30 MB", met: used < 30*megabyte}
	return []row{r.costing(0, used)}, cmp.Or(c.failure, err)
}
