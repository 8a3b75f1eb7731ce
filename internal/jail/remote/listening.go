//go:build unix

package remote

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Listening implements backend.Jail. Only Linux can tell.
func (j *Jail) Listening() (ports []int) {
	// The table spells an address as words in the machine's order: any, or loopback.
	reachable := map[string]bool{"00000000": true, "0100007F": true, strings.Repeat("0", 32): true, strings.Repeat("0", 24) + "01000000": true}
	const listen = "0A"
	for _, table := range []string{"tcp", "tcp6"} {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/net/%s", j.insider(), table))
		for line := range strings.Lines(string(text)) {
			fields := strings.Fields(line)
			if len(fields) < 4 || fields[3] != listen {
				continue
			}
			address, number, _ := strings.Cut(fields[1], ":")
			port, _ := strconv.ParseUint(number, 16, 16)
			if _, ours := j.listens.Load(int(port)); !ours && reachable[address] {
				ports = append(ports, int(port))
			}
		}
	}
	return ports
}

// insider returns a process in the jail's network. A wrapper stays outside it.
func (j *Jail) insider() int {
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", j.pid))
	first, _, _ := strings.Cut(string(children), " ")
	if child, err := strconv.Atoi(first); err == nil {
		return child
	}
	return j.pid
}
