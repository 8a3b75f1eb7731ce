package limits

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/janitor"
	"github.com/usher/usher/internal/jail/mountinfo"
	"github.com/usher/usher/internal/policy"
)

// A hierarchy is a place where the user may make groups with one controller.
type hierarchy struct {
	controller string
	unified    bool   // cgroup v2
	own        string // usher's group
	parent     string // of new groups
}

func (h hierarchy) String() string {
	if h.unified {
		return "cgroup v2 in " + h.parent
	}
	return "cgroup v1 in " + h.parent
}

// findHierarchy takes membership in the format of /proc/self/cgroup.
func findHierarchy(resource policy.Resource, mounts []mountinfo.Entry, membership string) (hierarchy, error) {
	h := hierarchy{controller: "memory"}
	if resource == policy.Processes {
		h.controller = "pids"
	}
	for line := range strings.SplitSeq(membership, "\n") {
		fields := strings.SplitN(line, ":", 3) // number, controllers, group
		if len(fields) < 3 || fields[2] != path.Clean(fields[2]) {
			continue
		}
		if h.unified = fields[1] == ""; !h.unified && !slices.Contains(strings.Split(fields[1], ","), h.controller) {
			continue
		}
		for _, m := range mounts {
			fits := h.unified && m.Type == "cgroup2" || !h.unified && m.Type == "cgroup" && slices.Contains(m.Options, h.controller)
			if !fits || !policy.Within(fields[2], m.Root) {
				continue
			}
			h.own = path.Join(m.Path, fields[2][len(m.Root):])
			h.parent = h.own
			if h.unified && !h.offers() && h.own != m.Path {
				h.parent = path.Dir(h.own) // a v2 group with processes in it can have no limited children
			}
			if h.offers() {
				return h, nil
			}
		}
	}
	return h, fmt.Errorf("there is no control group with the %s controller in which you may create another", h.controller)
}

func (h hierarchy) offers() bool {
	enabled, _ := os.ReadFile(h.parent + "/cgroup.subtree_control")
	return unix.Access(h.parent, unix.W_OK) == nil && unix.Access(h.parent+"/cgroup.procs", unix.W_OK) == nil &&
		(!h.unified || slices.Contains(strings.Fields(string(enabled)), h.controller))
}

func (s *Set) limitGroup(h hierarchy, amount int64) error {
	group := s.groups[h.parent]
	if group == "" {
		group = fmt.Sprintf("%s/usher-%016x", h.parent, rand.Uint64())
		if err := s.makeGroup(group); err != nil {
			return err
		}
		if s.groups == nil {
			s.groups = make(map[string]string)
		}
		s.groups[h.parent] = group
		if err := h.inherit(group); err != nil {
			return err
		}
	}
	return h.limit(group, amount)
}

func (s *Set) makeGroup(group string) error {
	if err := s.janitor.Add(janitor.Group, group); err != nil {
		return err
	}
	if err := os.Mkdir(group, 0o755); err != nil {
		return err
	}
	procs, err := os.OpenFile(group+"/cgroup.procs", os.O_WRONLY, 0)
	if err == nil {
		s.Bounds.Groups = append(s.Bounds.Groups, procs)
	}
	return err
}

// inherit gives a group beside usher's own the limits that usher is under.
func (h hierarchy) inherit(group string) error {
	if h.parent == h.own {
		return nil
	}
	for _, name := range []string{"pids.max", "memory.max", "memory.high", "memory.swap.max", "cpu.max"} {
		value, err := os.ReadFile(h.own + "/" + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil {
			err = set(group, name, string(value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h hierarchy) limit(group string, amount int64) error {
	const mostProcesses = 1 << 22 // the kernel has no more, and refuses a higher limit
	switch {
	case h.controller == "pids":
		return tighten(group, "pids.max", min(amount, mostProcesses))
	case h.unified:
		return errors.Join(tighten(group, "memory.max", amount), orNoSwap(tighten(group, "memory.swap.max", 0)))
	default:
		return errors.Join(tighten(group, "memory.limit_in_bytes", amount), orNoSwap(tighten(group, "memory.memsw.limit_in_bytes", amount)))
	}
}

// orNoSwap excuses a kernel that keeps no account of swap, if it has none.
func orNoSwap(err error) error {
	var info unix.Sysinfo_t
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if unix.Sysinfo(&info) == nil && info.Totalswap == 0 {
		return nil
	}
	return errors.New("the kernel keeps no account of swap; boot with swapaccount=1, or leave the limit out")
}

// tighten sets a limit, unless the one in place is lower.
func tighten(group, name string, amount int64) error {
	text, _ := os.ReadFile(group + "/" + name)
	if old, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && old < amount {
		return nil
	}
	return set(group, name, strconv.FormatInt(amount, 10))
}

func set(group, name, value string) error {
	f, err := os.OpenFile(group+"/"+name, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}
