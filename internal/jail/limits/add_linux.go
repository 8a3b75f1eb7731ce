package limits

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail/mountinfo"
	"github.com/usher/usher/internal/policy"
)

// add bounds one resource, and names the means.
func (s *Set) add(resource policy.Resource, amount int64) (string, error) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); strings.TrimSpace(string(scope)) >= "2" {
		return "", errors.New("usher sets limits by tracing each command's start, which the sysctl kernel.yama.ptrace_scope forbids; leave the limit out")
	}
	mounts, _ := mountinfo.Read() // without either, no hierarchy is found
	membership, _ := os.ReadFile("/proc/self/cgroup")
	h, err := findHierarchy(resource, mounts, string(membership))
	if err == nil {
		if err := s.checkReach(mounts); err != nil {
			return "", err
		}
		return h.String(), s.limitGroup(h, amount)
	}
	if resource == policy.Processes && countsPerNamespace() {
		s.Bounds.Processes = uint64(amount)
		return "RLIMIT_NPROC in the sandbox's user namespace", nil
	}
	return "", fmt.Errorf("%w; start usher in a control group of your own (systemd-run --user --scope -p Delegate=yes usher ...), or leave the limit out", err)
}

// checkReach refuses a policy under which the sandbox could leave its group.
func (s *Set) checkReach(mounts []mountinfo.Entry) error {
	for _, m := range mounts {
		for _, r := range s.writable {
			if strings.HasPrefix(m.Type, "cgroup") && (policy.Within(m.Path, r.Target) || policy.Within(r.Target, m.Path)) {
				return fmt.Errorf("the sandbox could lift it, as it may write to %s (%s); grant less", r.Target, r.Source)
			}
		}
	}
	return nil
}

// countsPerNamespace reports whether RLIMIT_NPROC would bound just a jail's
// processes. Older kernels count all of the user's, and none count root's.
func countsPerNamespace() bool {
	var name unix.Utsname
	var knobs unix.Stat_t // the machine's root owns them, by whatever number it has here
	var major, minor int
	if unix.Uname(&name) != nil || unix.Stat("/proc/sys/kernel", &knobs) != nil {
		return false
	}
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return (major > 5 || major == 5 && minor >= 14) && int(knobs.Uid) != os.Geteuid()
}
