package remote

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

const maxHolders = 1000

// holders lists what the descendants of a process hold at or below dir.
func holders(root int, dir string) []jail.Holder {
	children := make(map[int][]int)
	names := make(map[int]string)
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat") // pid (name) state ppid ...
		text := string(stat)
		start, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
		if fields := strings.Fields(text[end+1:]); start >= 0 && end > start && len(fields) > 1 {
			parent, _ := strconv.Atoi(fields[1])
			children[parent], names[pid] = append(children[parent], pid), text[start+1:end]
		}
	}
	var found []jail.Holder
	for queue := children[root]; len(queue) > 0 && len(found) < maxHolders; queue = queue[1:] {
		pid := queue[0]
		queue = append(queue, children[pid]...)
		proc := "/proc/" + strconv.Itoa(pid)
		links, _ := filepath.Glob(proc + "/fd/*")
		for _, link := range append(links, proc+"/cwd") {
			if path, err := os.Readlink(link); err == nil && policy.Within(path, dir) {
				found = append(found, jail.Holder{PID: pid, Command: names[pid], Path: path})
			}
		}
	}
	return found
}
