package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// A memory is a proportional set size in bytes.
type memory int64

const megabyte = 1_000_000

func (m memory) String() string { return fmt.Sprintf("%.1f MB", float64(m)/megabyte) }

// field returns the value after "name:" in a file of /proc.
func field(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}

func memoryField(path, name string) (memory, error) {
	value, err := field(path, name)
	if err != nil {
		return 0, err
	}
	kibibytes, err := strconv.ParseInt(strings.TrimSuffix(value, " kB"), 10, 64)
	return memory(kibibytes << 10), err
}

func processMemory(dir string) (memory, error) {
	return memoryField(filepath.Join(dir, "smaps_rollup"), "Pss")
}

// usherMemory adds up the processes that run usher's binary: each launcher, each
// sandbox's init, and any helper. The PID namespace hides the user's own.
func (w *world) usherMemory() (total memory, err error) {
	binary, err := os.Stat(w.usher)
	if err != nil {
		return 0, err
	}
	links, _ := filepath.Glob("/proc/[0-9]*/exe") // the pattern is well formed
	counted := 0
	for _, link := range links {
		if running, err := os.Stat(link); err != nil || !os.SameFile(running, binary) {
			continue
		}
		if used, err := processMemory(filepath.Dir(link)); err == nil { // else it has just ended
			total, counted = total+used, counted+1
		}
	}
	if counted < 2 {
		return 0, errors.New("cannot read the memory of both usher and its sandbox's init")
	}
	return total, nil
}

// processTime returns the processor time that a process has used.
func processTime(dir string) (time.Duration, error) {
	const tick = 10 * time.Millisecond // fixed by the kernel's interface
	stat, err := os.ReadFile(filepath.Join(dir, "stat"))
	if err != nil {
		return 0, err
	}
	afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system time.Duration
	_, err = fmt.Sscan(afterName[11]+" "+afterName[12], &user, &system)
	return (user + system) * tick, err
}
