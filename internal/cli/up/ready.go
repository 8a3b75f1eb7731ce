package up

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

// Ready describes what is running.
type Ready struct {
	URL       string
	Link      string // signs the owner in to the console, once
	Machine   string
	Recovered bool // the last machine was revoked
	Pods      []Pod
}

// A Pod is one that up looks after.
type Pod struct {
	Name          string
	Public        bool
	People, Seats []string // handles
	Clones        []Clone
}

// A Clone is where a coding seat works, and what is declared for it.
type Clone struct {
	Seat, Dir string
	commonly.Confinement
}

func (s *setup) describePods(ctx context.Context) (pods []Pod, err error) {
	ids, err := s.ownPods(ctx)
	for _, id := range ids {
		found, err := s.server.Pod(ctx, s.owner, id)
		if gone(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		pod := Pod{Name: found.Name, Public: found.Public}
		for _, m := range found.Members {
			if !m.Bot {
				pod.People = append(pod.People, m.Name)
				continue
			}
			pod.Seats = append(pod.Seats, m.Handle)
			if clone, ok := s.cloneOf(ctx, m); ok {
				pod.Clones = append(pod.Clones, clone)
			}
		}
		pods = append(pods, pod)
	}
	return pods, err
}

func (s *setup) cloneOf(ctx context.Context, m store.Member) (Clone, bool) {
	seat, err := s.server.Seat(ctx, s.owner, m.UserID)
	if err != nil || seat.MachineID != s.machine.ID {
		return Clone{}, false
	}
	e, _ := environment.ParseStored([]byte(seat.Environment)) // the daemon reports a bad one
	record, err := s.site().Open(seat.Identity, s.machine.InstanceURL)
	if err != nil || !e.HasRepository() {
		return Clone{}, false
	}
	return Clone{m.Handle, s.site().ClonePath(record.Key, e.Repository), e.Summary()}, true
}

// Text returns all but the link, for a terminal.
func (r Ready) Text(d dirs.Dirs) string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-8s %s\n", label, printable.Quote(fmt.Sprintf(format, args...)))
	}
	row("Hub", "%s", r.URL)
	row("Machine", "%s", r.Machine)
	for _, pod := range r.Pods {
		seats := "no seats"
		if len(pod.Seats) > 0 {
			seats = "@" + strings.Join(pod.Seats, ", @")
		}
		row("Pod", "%s, with %s", pod.Name, seats)
		for _, c := range pod.Clones {
			row("", "@%s works in its own clone of %s, from the last commit there:", c.Seat, d.Short(c.Repository))
			row("", "  clone    %s", d.Short(c.Dir))
			if c.Branch != "" {
				row("", "  branch   %s", c.Branch)
			}
			row("", "  pushes   %s", cmp.Or(strings.Join(c.Push, ", "), "nothing; run `git fetch` on its clone to get its work"))
			row("", "  network  %s", cmp.Or(strings.Join(c.Hosts, ", "), "closed"))
			if len(c.Secrets) > 0 {
				row("", "  secrets  %s", strings.Join(c.Secrets, ", "))
			}
		}
		if len(pod.Clones) > 0 && pod.Public {
			row("", "The pod is public, so these seats take no turn in it. Make it private in its settings.")
		} else if len(pod.Clones) > 0 {
			row("", "The pod is private. Everyone in it can make these seats run commands: %s,", strings.Join(pod.People, ", "))
			row("", "whoever is invited, and the other seats. So can the hub's admins.")
		}
	}
	if !slices.ContainsFunc(r.Pods, func(pod Pod) bool { return len(pod.Clones) > 0 }) {
		text.WriteString("\nNew seats have no shell. For seats that change code, run `usher up --repo PATH`.\n")
	}
	return text.String()
}
