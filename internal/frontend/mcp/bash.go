package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/sandbox"
)

const (
	maxOutput      = 32 << 10
	defaultTimeout = 2 * time.Minute
	maxTimeout     = 24 * time.Hour
	maxRefusals    = 5
)

type bashArgs struct {
	Command     string `json:"command" jsonschema:"The command"`
	Timeout     int64  `json:"timeout,omitempty" jsonschema:"Milliseconds until it is ended (default 120000; none in the background)"`
	Description string `json:"description,omitempty" jsonschema:"What it does, in a few words, for the user"`
	Background  bool   `json:"run_in_background,omitempty" jsonschema:"Return at once with an id for BashOutput and KillShell"`
}

func (s *server) bash(ctx context.Context, args bashArgs) (string, error) {
	if args.Timeout < 0 || args.Timeout > maxTimeout.Milliseconds() {
		return "", fmt.Errorf("timeout must be between 0 and %d", maxTimeout.Milliseconds())
	}
	cmd := sandbox.Command{Argv: []string{job.Shell(s.sb), "-c", args.Command}, Timeout: time.Duration(args.Timeout) * time.Millisecond}
	if args.Background {
		id, err := s.jobs.Add(func(string) (*job.Job, error) { return job.Start(s.lifetime, s.sb, cmd, maxOutput) })
		return "Started in the background with id " + id, err
	}
	cmd.Timeout = cmp.Or(cmd.Timeout, defaultTimeout)
	started := time.Now()
	// What a finished command left running must outlive the request.
	j, err := job.Start(s.lifetime, s.sb, cmd, maxOutput)
	if err != nil {
		return "", err
	}
	select {
	case <-j.Done():
	case <-ctx.Done():
		j.Kill()
		return "", ctx.Err()
	}
	said := s.output(j, s.sb.Refusals(started))
	if exit, err := j.Wait(); err != nil || exit.Code != 0 {
		return "", errors.New(said + status(j))
	}
	return cmp.Or(said, "(no output)"), nil
}

type outputArgs struct {
	ID string `json:"bash_id" jsonschema:"The id that Bash returned"`
}

func (s *server) bashOutput(_ context.Context, args outputArgs) (string, error) {
	j, err := s.jobs.Get(args.ID)
	if err != nil {
		return "", err
	}
	if !j.Ended() {
		return s.output(j, nil) + "Still running", nil
	}
	s.jobs.Remove(args.ID)
	return s.output(j, nil) + status(j), nil
}

type killArgs struct {
	ID string `json:"shell_id" jsonschema:"The id that Bash returned"`
}

func (s *server) killShell(ctx context.Context, args killArgs) (string, error) {
	j, err := s.jobs.Get(args.ID)
	if err != nil {
		return "", err
	}
	j.Kill()
	return s.bashOutput(ctx, outputArgs(args))
}

func status(j *job.Job) string {
	exit, err := j.Wait()
	switch {
	case exit.TimedOut:
		return "Timed out, and was ended with all that it had started. Raise timeout, or set run_in_background."
	case err != nil:
		return err.Error()
	default:
		return fmt.Sprint("Exit code ", exit.Code)
	}
}

// output returns a job's new lines, followed by what the sandbox refused it.
func (s *server) output(j *job.Job, denials []sandbox.Event) string {
	said, dropped := j.Output(true)
	if said != "" && !strings.HasSuffix(said, "\n") {
		said += "\n"
	}
	if dropped > 0 {
		said = fmt.Sprintf("(the first %d bytes are left out)\n%s", dropped, said)
	}
	var refused []string
	for _, e := range denials[:min(len(denials), maxRefusals)] {
		refused = append(refused, "usher: "+e.Text())
	}
	// The kernel tells usher nothing of a refused write, but programs do.
	for _, path := range readOnlyPaths(said) {
		if d := s.sb.WhyPath(true, path); !d.Allowed {
			refused = append(refused, "usher: cannot write "+path+": "+d.Reason+"; "+d.Hint)
		}
	}
	if refused == nil {
		return said
	}
	return said + "\n" + strings.Join(slices.Compact(refused), "\n") + "\n" + askUser + "\n"
}

// readOnlyPaths returns the paths in messages about a read-only file system.
func readOnlyPaths(output string) []string {
	var paths []string
	for line := range strings.Lines(output) {
		if !strings.Contains(strings.ToLower(line), "read-only file system") {
			continue
		}
		parts := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(":'\"‘’\n", r) })
		// The first path is often the program's own.
		for _, part := range slices.Backward(parts) {
			if at := strings.Index(" "+part, " /"); at >= 0 && len(paths) < maxRefusals {
				paths = append(paths, strings.TrimSpace(part[at:]))
				break
			}
		}
	}
	return paths
}
