package sandbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/usher/usher/internal/policy/paths"
)

// pidFiles guards the files that name a live process outside. A server inside
// cannot see that process, would take the file for stale, and would then share
// its data with it.
type pidFiles struct {
	mu      sync.Mutex
	written map[string]time.Time // when the sandbox was last let at each
}

func (p *pidFiles) check(at string) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if pid, started := namedProcess(at); pid > 0 && started.After(p.written[at]) {
		name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
		return fmt.Errorf("it names process %d (%s), which is running outside the sandbox", pid, strings.TrimSpace(string(name)))
	}
	if p.written == nil || len(p.written) > 10_000 {
		p.written = make(map[string]time.Time)
	}
	p.written[at] = time.Now().Add(-2 * clockTick)
	return nil
}

const clockTick = 10 * time.Millisecond

// namedProcess returns the process that can have written a pid file, or 0. The
// number in one from a sandbox means another process here.
func namedProcess(at string) (pid int, started time.Time) {
	f, err := paths.OpenPlain(at, os.O_RDONLY)
	if err != nil {
		return 0, started
	}
	defer f.Close()
	var file, process syscall.Stat_t
	info, err := f.Stat()
	if _, unread := fmt.Fscan(f, &pid); err != nil || unread != nil || pid <= 1 {
		return 0, started
	}
	dir := "/proc/" + strconv.Itoa(pid)
	stat, _ := os.ReadFile(dir + "/stat") // pid (name) state ...
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	line, _ := os.ReadFile(dir + "/cmdline") // empty for the kernel's threads, and for the dead
	uptime, _ := os.ReadFile("/proc/uptime")
	var up float64
	const startField = 19
	if _, err := fmt.Sscan(string(uptime), &up); err != nil || len(fields) <= startField || len(line) == 0 {
		return 0, started
	}
	ticks, _ := strconv.Atoi(fields[startField])
	started = time.Now().Add(time.Duration(ticks)*clockTick - time.Duration(up*float64(time.Second)))
	file = *info.Sys().(*syscall.Stat_t)
	if syscall.Stat(dir, &process) != nil || process.Uid != file.Uid && file.Uid != 0 || started.After(info.ModTime().Add(2*time.Second)) {
		return 0, started
	}
	return pid, started
}
