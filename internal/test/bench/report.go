package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"time"
)

// A row is one line of a table.
type row struct {
	work, usher, baseline string
	ratio                 float64 // 0 if there is no baseline
	target                string
	met, failed           bool
	cost                  cost
}

// A cost is what must grow no faster than the work. A zero part was not
// measured, and a work with no cost has no larger size.
type cost struct {
	time   time.Duration
	memory memory
}

// compare returns the row for a time that may be some multiple of a baseline's.
func compare(work string, usher time.Duration, name string, baseline time.Duration, most float64) row {
	ratio := float64(usher) / float64(baseline)
	return row{
		work: work, usher: duration(usher), baseline: name + ", " + duration(baseline),
		ratio: ratio, target: fmt.Sprintf("at most %g×", most), met: ratio <= most,
	}
}

func (r row) costing(time time.Duration, memory memory) row {
	r.cost = cost{time, memory}
	return r
}

// A growth is a row at the larger size, with the cost at the usual one.
type growth struct {
	row
	before cost
}

// mostGrowth leaves a tenth for noise, as work that is linear grows by scale itself.
const mostGrowth = scale * 1.1

type report struct {
	usual  []row
	larger []growth
}

func (r report) String() string {
	var text strings.Builder
	line := func(cells ...string) {
		for _, cell := range cells {
			fmt.Fprintf(&text, "| %s ", cmp.Or(cell, "-"))
		}
		text.WriteString("|\n")
	}
	head := func(cells ...string) {
		line(cells...)
		text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
	head("Work", "usher", "Baseline", "Ratio", "Target", "Result")
	for _, u := range r.usual {
		line(u.work, u.usher, u.baseline, times(u.ratio), u.target, u.verdict(u.met))
	}
	if len(r.larger) > 0 {
		fmt.Fprintf(&text, "\nAt %d times the size. Time and usher's memory may grow as much, plus a tenth for noise.\n\n", scale)
		head("Work", "usher", "Baseline", "Ratio", "Growth in time", "Growth in memory", "Result")
	}
	for _, g := range r.larger {
		slower, bigger := factor(g.cost.time, g.before.time), factor(g.cost.memory, g.before.memory)
		line(g.work, g.usher, g.baseline, times(g.ratio), times(slower), times(bigger), g.verdict(max(slower, bigger) <= mostGrowth))
	}
	return text.String()
}

func (r row) verdict(met bool) string {
	switch {
	case r.failed:
		return "**failed**"
	case met:
		return "met"
	default:
		return "**missed**"
	}
}

func factor[T ~int64](after, before T) float64 {
	if before == 0 {
		return 0
	}
	return float64(after) / float64(before)
}

func times(ratio float64) string {
	if ratio == 0 {
		return ""
	}
	return fmt.Sprintf("%.2f×", ratio)
}

func duration(d time.Duration) string {
	switch ms := d.Seconds() * 1000; {
	case ms < 10:
		return fmt.Sprintf("%.2f ms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.1f ms", ms)
	default:
		return fmt.Sprintf("%.2f s", d.Seconds())
	}
}

// count writes a number of things, such as "1 seat" or "1,000 seats".
func count(n int, thing string) string {
	digits := strconv.Itoa(n)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if n != 1 {
		thing += "s"
	}
	return digits + " " + thing
}

// describe prints what the figures were measured on.
func describe(w *world) error {
	model, _ := field("/proc/cpuinfo", "model name") // not every architecture has one
	total, err := memoryField("/proc/meminfo", "MemTotal")
	if err != nil {
		return err
	}
	user := "an ordinary user"
	if os.Geteuid() == 0 {
		user = "root"
	}
	versions := []string{runtime.Version()}
	for _, argv := range [][]string{{"uname", "-sr"}, {w.usher, "version"}, {"bwrap", "--version"}, {"curl", "--version"}} {
		out, err := finish(exec.CommandContext(w.ctx, argv[0], argv[1:]...))
		if err != nil {
			return err
		}
		versions = append(versions, strings.Join(strings.Fields(out)[:2], " "))
	}
	fmt.Printf("\nTimes are medians unless marked. Bare bubblewrap is `%s`.\n", strings.Join(bubblewrap("WORKSPACE"), " "))
	fmt.Printf("\nMeasured as %s on %s (%s) with %.0f GB: %s.\n",
		user, count(runtime.NumCPU(), "core"), cmp.Or(model, runtime.GOARCH), float64(total)/1e9, strings.Join(versions, ", "))
	return nil
}
