//go:build unix && !linux

package supervisor

import (
	"maps"
	"slices"
)

// stopAll reaches only the process group of each command that still runs.
func (c *commands) stopAll() error {
	c.mu.Lock()
	leaders := slices.Collect(maps.Keys(c.byPID))
	c.mu.Unlock()
	for _, pid := range leaders {
		c.stop(-pid)
	}
	return nil
}
