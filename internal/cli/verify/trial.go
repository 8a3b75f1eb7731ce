package verify

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/cli/verify/drive"
	"github.com/usher/usher/internal/frontend/rpc"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
)

// A trial is the run of one front end. Its name gives it a private home, a control
// socket and a log of its own, so it never meets the user's sandboxes.
type trial struct {
	frontEnd drive.FrontEnd
	plan     *plan
	preview  *sandbox.Preview // of this front end's policy
	name     string
	dir      string
	program  string
	session  *drive.Session

	observed map[probe]bool
	steps    map[step]bool
	err      error
}

// A step is an attempt on a scratch directory that is granted and taken away.
type step struct {
	when  string
	tools bool // with the front end's file tools
}

const (
	before  = "before add-dir"
	granted = "after add-dir"
	removed = "after remove-dir"
)

func (t *trial) run(ctx context.Context, req Request) error {
	ctx, cancel := context.WithTimeout(ctx, frontEndTimeout)
	defer cancel()
	t.program, t.observed, t.steps = req.Program, make(map[probe]bool), make(map[step]bool)
	err := os.Mkdir(t.dir, 0o700)
	if err == nil && t.frontEnd.Name == drive.Seat {
		req.Flags, err = t.becomeSeat()
	}
	if err != nil {
		return err
	}
	if t.session, err = t.frontEnd.Open(t.launch(ctx, req)); err != nil {
		return err
	}
	defer t.session.Close()
	var inside, outside []probe
	for _, c := range t.plan.checks {
		if c.outside {
			outside = append(outside, c.probes...)
		} else {
			inside = append(inside, c.probes...)
		}
	}
	// In pieces, as the kernel limits the length of an argument.
	for probes := range slices.Chunk(inside, 100) {
		answers, err := t.try(probes...)
		if err != nil {
			return err
		}
		for i, p := range probes {
			t.observed[p] = answers[i]
		}
	}
	for _, p := range outside {
		t.observed[p] = p.try()
	}
	return t.grantAndRemove()
}

// becomeSeat replaces the policy with that of a seat in the same workspace.
func (t *trial) becomeSeat() (flags []string, err error) {
	flags = []string{"--backend", t.preview.Report.Backend}
	if t.preview.Frame().ReadOnly {
		flags = append(flags, "--read-only")
	}
	opts, err := drive.SeatOptions(append([]string{"-C", t.preview.Report.Workspace}, flags...))
	if err != nil {
		return nil, err
	}
	own, err := sandbox.NewPreview(opts)
	if err == nil {
		t.preview = own
	}
	return flags, err
}

func (t *trial) try(probes ...probe) ([]bool, error) {
	encoded, err := json.Marshal(probes)
	if err != nil {
		return nil, err
	}
	// A front end that fails to confine has only the program outside.
	out, err := t.session.Run(fmt.Sprintf(`u=%s; [ -x "$u" ] || u=%s; "$u" %s %s`,
		policy.ShellWord(t.preview.Self), policy.ShellWord(t.program), helper.Arg(), policy.ShellWord(string(encoded))))
	if err != nil {
		return nil, err
	}
	_, line, _ := strings.Cut(out, answerPrefix)
	if line, _, _ = strings.Cut(line, "\n"); len(line) != len(probes) {
		return nil, fmt.Errorf("the probe did not run: %.500s", strings.TrimSpace(out))
	}
	answers := make([]bool, len(line))
	for i := range answers {
		answers[i] = line[i] == 'y'
	}
	return answers, nil
}

// liveAction is what a grant allows.
func liveAction(p *sandbox.Preview) action {
	if p.Frame().ReadOnly {
		return read
	}
	return write
}

// grantAndRemove changes the policy under the running front end.
func (t *trial) grantAndRemove() error {
	dir := t.dir + "-added"
	if access, _ := t.preview.Access(dir); access.Real() || access == policy.Hidden {
		return nil // a rule already decides there
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	p, _ := pathProbe(liveAction(t.preview), dir)
	for _, phase := range []struct{ verb, when string }{{"", before}, {"add-dir", granted}, {"remove-dir", removed}} {
		if phase.verb != "" {
			if t.session.Change == nil || t.session.Lasting && !sandbox.Has(t.preview.Report.Backend, "live-grants") {
				return nil
			}
			if err := t.session.Change(phase.verb, dir); err != nil {
				return err
			}
		}
		answers, err := t.try(p)
		if err != nil {
			return err
		}
		t.steps[step{phase.when, false}] = answers[0]
		if t.session.ReadFile != nil {
			if t.steps[step{phase.when, true}], err = t.useTools(dir, phase.when == granted); err != nil {
				return err
			}
		}
	}
	return nil
}

// useTools goes by the effect on a real file. It reports whether all that a
// grant allows worked if all is set, and else whether anything did.
func (t *trial) useTools(dir string, all bool) (bool, error) {
	file, old, changed := filepath.Join(dir, "file"), rand.Text(), rand.Text()
	if err := os.WriteFile(file, []byte(old), 0o600); err != nil {
		return false, err
	}
	text, readErr := t.session.ReadFile(file)
	writeErr := t.session.WriteFile(file, changed)
	for _, err := range []error{readErr, writeErr} {
		if err != nil && !errors.As(err, new(*rpc.Error)) {
			return false, err // not a refusal, but a broken front end
		}
	}
	now, err := os.ReadFile(file)
	didRead, didWrite := strings.Contains(text, old), string(now) == changed
	if all {
		return didRead && didWrite == (liveAction(t.preview) == write), err
	}
	return didRead || didWrite, err
}
