package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// checkpoints times runs that are recorded, in a repository whose files all differ.
func checkpoints(w *world, files int) ([]row, error) {
	for i := range files {
		path := filepath.Join(w.workspace, fmt.Sprintf("%d/%d/%d.txt", i/10_000, i/100, i))
		if err := writeFile(path, strings.Repeat(fmt.Sprintln("a line of file", i), 1+i%100)); err != nil {
			return nil, err
		}
	}
	// One pack, as in a clone.
	const commit = "git init -q && git -c core.bigFileThreshold=1 add . && git -c user.name=Bench -c user.email=bench@example.com -c gc.auto=0 commit -qm all"
	if _, err := w.output("sh", "-c", commit); err != nil {
		return nil, err
	}
	var peak memory
	recorded := timed(func() error {
		cmd := w.command(w.usherRun("--checkpoint").with("/bin/true")...)
		_, err := finish(cmd)
		if err == nil {
			peak = max(peak, memory(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss<<10))
		}
		return err
	})
	program := func(argv ...string) contender {
		return timed(func() error {
			_, err := w.output(argv...)
			return err
		})
	}
	// Each starts with nothing in its way, and nothing of the other's left to write.
	afresh := func(c contender) contender {
		return func() (time.Duration, error) {
			for _, dir := range []string{w.home + "/.local", w.root + "/copy"} {
				if err := os.RemoveAll(dir); err != nil {
					return 0, err
				}
			}
			syscall.Sync()
			return c()
		}
	}
	first, err := race(w.rounds(min(3, max(1, 300_000/files))), afresh(recorded), afresh(program("cp", "-a", ".", w.root+"/copy")))
	if err != nil {
		return nil, err
	}
	later, err := race(w.rounds(9), recorded, program("git", "status"))
	if err != nil {
		return nil, err
	}
	return []row{
		compare("The first checkpoint of "+count(files, "file"), first[0].median(), "`cp -a`", first[1].median(), 2).costing(first[0].median(), peak),
		compare("A checkpointed run that changes none of "+count(files, "file"), later[0].median(), "`git status`", later[1].median(), 5).costing(later[0].median(), peak),
		{work: "The peak memory of either", usher: peak.String(), target: "under 150 MB", met: peak < 150*megabyte},
	}, nil
}
