package supervisor

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"
)

// stopAll stops parents before their children, until a look finds none that runs.
func (c *commands) stopAll() error {
	// One that waits in the kernel, as after vfork, stops only on its way out.
	const patience = 200 * time.Millisecond
	signalled := make(map[int]time.Time)
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		members, err := c.trees.members(everyTree)
		if err != nil {
			return err
		}
		running := make(map[int]int) // to its parent
		for _, pid := range members {
			stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat") // pid (name) state parent ...
			fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
			since, known := signalled[pid]
			if len(fields) > 1 && !strings.Contains("TtZX", fields[0]) && (!known || time.Since(since) < patience) {
				running[pid], _ = strconv.Atoi(fields[1])
			}
		}
		if len(running) == 0 {
			return nil
		}
		for pid, parent := range running {
			_, waits := running[parent]
			if _, known := signalled[pid]; !known && !waits {
				signalled[pid] = time.Now()
				c.stop(pid)
			}
		}
	}
	return errors.New("its processes keep starting others")
}
