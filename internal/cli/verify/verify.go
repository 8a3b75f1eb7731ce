// Package verify shows that what is declared is what is enforced. It starts
// each real front end, tries the policy's rules through it with harmless probes,
// and compares what happened with what the policy says.
package verify

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/cli/verify/drive"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
)

// frontEndTimeout is how long one front end gets for everything.
const frontEndTimeout = 2 * time.Minute

// A Request says which policy to try.
type Request struct {
	Options sandbox.Options
	Flags   []string // the same options, as a front end takes them, without -C
	Program string   // the usher to start
}

// Run tries the policy through every front end.
func Run(ctx context.Context, req Request) (*Report, error) {
	began := time.Now()
	d, err := dirs.Current()
	if err != nil {
		return nil, err
	}
	scratch, remove, err := makeScratch(d)
	if err != nil {
		return nil, err
	}
	defer remove()
	preview, err := sandbox.NewPreview(req.Options)
	if err != nil {
		return nil, err
	}
	if !preview.Report.Confined {
		return nil, fmt.Errorf("nothing is confined (%s), so no rule holds; turn confinement on and verify again", preview.Report.Notes[0].Source)
	}
	// The kernel accepts the probes' connections, and nothing need answer.
	server, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer server.Close()
	plan := newPlan(preview, scratch, server.Addr().String())

	frontEnds := drive.FrontEnds()
	trials := make([]*trial, len(frontEnds))
	var running sync.WaitGroup
	for i, frontEnd := range frontEnds {
		t := &trial{frontEnd: frontEnd, plan: plan, preview: preview, name: trialName(scratch, frontEnd.Name)}
		t.dir = filepath.Join(scratch, t.name)
		trials[i] = t
		running.Go(func() { t.err = t.run(ctx, req) })
		if len(preview.Ports(policy.Publish)) > 0 { // only one can have the port
			running.Wait()
		}
	}
	running.Wait()
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	}
	return newReport(d, preview, plan, trials, time.Since(began)), nil
}

func trialName(scratch, frontEnd string) string {
	return filepath.Base(scratch)[len("usher-"):] + "-" + frontEnd
}

// makeScratch returns a directory for the trials' own files, and a function
// that removes it and all else that they made.
func makeScratch(d dirs.Dirs) (scratch string, remove func(), err error) {
	if scratch, err = os.MkdirTemp("", "usher-"); err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	if err != nil {
		return "", nil, fmt.Errorf("make a scratch directory: %w; set TMPDIR to one that you can write", err)
	}
	live := func(frontEnd string) string {
		d.Trial = trialName(scratch, frontEnd)
		return d.Live()
	}
	// A launch makes usher's directories. Children come before their parents.
	var missing []string
	for _, dir := range slices.Concat(policy.Lineage(d.Config), policy.Lineage(filepath.Join(d.State, "tmp"))) {
		if _, err := os.Lstat(dir); err != nil && !slices.Contains(missing, dir) {
			missing = slices.Insert(missing, 0, dir)
		}
	}
	return scratch, func() {
		os.RemoveAll(scratch)
		for _, frontEnd := range drive.FrontEnds() {
			os.RemoveAll(live(frontEnd.Name))
		}
		os.Remove(filepath.Dir(live("")))
		for _, dir := range missing {
			if err := os.Remove(dir); errors.Is(err, syscall.ENOTEMPTY) {
				return // another usher has started, and needs them all
			}
		}
	}, nil
}

func (t *trial) launch(ctx context.Context, req Request) drive.Launch {
	return drive.Launch{
		Workspace: t.preview.Report.Workspace, Flags: req.Flags, Scratch: t.dir,
		Usher: func(args ...string) *exec.Cmd {
			cmd := exec.CommandContext(ctx, req.Program, args...)
			cmd.Env = append(slices.Clone(t.plan.env), "USHER_TRIAL="+t.name)
			cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
			cmd.WaitDelay = patience
			return cmd
		},
	}
}
