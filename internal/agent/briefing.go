package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/jsonfile"
)

const (
	briefingHeading = "# You are in an usher sandbox"
	maxBriefed      = 12 // directories, and hosts
)

// Briefing tells an agent what a policy lets it do, and how to ask for more.
// program is the path of usher inside.
func Briefing(p *policy.Policy, program string) string {
	var writable, hosts []string
	for r := range p.Each(policy.Write) {
		if r.Origin != policy.Builtin && p.CanWrite(r.Target, r.Target).Allowed {
			writable = append(writable, r.Target)
		}
	}
	for r := range p.Each(policy.Host) {
		hosts = append(hosts, r.Target)
	}
	return fmt.Sprintf(briefingHeading+`

The kernel confines you and every command that you run. At launch:
- Writable: %s. The home directory and /tmp are private; the user's other files are hidden or read-only.
- Reachable, besides your model: %s.

A refusal looks like "Read-only file system", "Permission denied", a path outside the workspace that seems not to exist, a name that does not resolve, or HTTP 403 from the proxy. Do not work around one: sudo, mirrors and other paths fail too. If you need the access, ask the user with one of these (the program is %s):

    usher add-dir DIR --reason "why"      (add --read-only if reading is enough)
    usher allow-host HOST --reason "why"
    usher publish PORT --reason "why"     (so that the user can open your server)
    usher forward PORT --reason "why"     (to reach a server on the user's machine)

It waits for the answer. After exit status 0 the access is in force: repeat your command. Otherwise go on without it, and say what you need. A change to git's config or hooks, or to an agent's or editor's settings, works here and waits for the user's approval outside.
`, someOf(writable, "nothing in the workspace"), someOf(hosts, "no host"), program)
}

func someOf(items []string, none string) string {
	if len(items) == 0 {
		return none
	}
	var shown []string
	for _, item := range items[:min(len(items), maxBriefed)] {
		shown = append(shown, policy.Quote(item))
	}
	if len(items) > maxBriefed {
		shown = append(shown, fmt.Sprintf("and %d more", len(items)-maxBriefed))
	}
	return strings.Join(shown, ", ")
}

// briefingFile returns the file of the state directory that is to end with the
// briefing: the first of the agent's that the user has, or else the last.
func (p *Profile) briefingFile() (name string) {
	for _, name = range p.instructions {
		if head, _ := survey.Head(p.links[name], 1); len(head) > 0 {
			break
		}
	}
	return name
}

// removeBriefing removes the copies that an earlier launch or turn wrote.
func (in *Instance) removeBriefing() {
	for _, name := range in.instructions {
		if bytes.Contains(readIn(in.state.root, name), []byte(briefingHeading)) {
			_ = in.state.root.Remove(name) // or a link sets it aside
		}
	}
}

func (in *Instance) writeBriefing(name, own string) error {
	text, err := in.withBriefing(own)
	if err != nil {
		return err
	}
	if info, missing := in.state.root.Lstat(name); missing == nil && info.Mode().IsRegular() {
		err = in.state.setAside(name) // the agent made it
	}
	return in.stateError(cmp.Or(err, makeParents(in.state.root, name), in.state.write(name, text)))
}

// withBriefing returns the user's own instructions in a file, then the briefing.
// It copies nothing that a grant of that file would not show.
func (in *Instance) withBriefing(path string) ([]byte, error) {
	briefing := []byte(in.sandbox.Briefing)
	if path == "" {
		return briefing, nil
	}
	place := paths.Find(path)
	if place.Info == nil || !place.Info.Mode().IsRegular() || in.references[path].obstacle != "" || place.Steerable(in.everWritable) != "" || in.userHides(place.Path) {
		return briefing, nil
	}
	own, err := readPlace(place)
	if err != nil {
		return nil, fmt.Errorf(`add the briefing to your instructions in %s: %w; "briefing": false in your settings turns it off`, path, err)
	}
	if len(briefing) == 0 {
		return own, nil
	}
	return append(append(own, "\n\n"...), briefing...), nil
}

func readPlace(place paths.Place) ([]byte, error) {
	f, err := os.OpenFile(place.Path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	switch info, err := f.Stat(); {
	case err != nil || !os.SameFile(info, place.Info):
		return nil, errors.New("it changed while it was read")
	case info.Size() > jsonfile.MaxSize:
		return nil, errors.New("it is larger than the limit of 1 MiB")
	}
	return io.ReadAll(io.LimitReader(f, jsonfile.MaxSize))
}

// userHides reports whether a rule keeps a path from the sandbox. One for the
// whole home does not count, as the home is private anyway.
func (in *Instance) userHides(path string) bool {
	if in.sandbox.CanRead == nil {
		return false
	}
	verdict := in.sandbox.CanRead(path)
	return !verdict.Allowed && verdict.Rule != nil && verdict.Rule.Kind == policy.Hide && !policy.Within(in.request.Dirs.Home, verdict.Rule.Target)
}
