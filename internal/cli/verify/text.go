package verify

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/usher/usher/internal/sys/printable"
)

// Styles colour the parts of the text.
type Styles struct{ Heading, Good, Bad func(string) string }

const (
	maxTarget = 34
	maxSource = 26
)

// WriteText prints the matrix, and what it does not show.
func (r *Report) WriteText(out io.Writer, style Styles) error {
	var w strings.Builder
	fmt.Fprintf(&w, "Trying the policy of %s through every front end (backend %s)\n\n", r.show(r.Workspace), r.Backend)
	r.writeMatrix(&w, style)
	r.writeUntried(&w)
	w.WriteString("\n")
	// One line for each front end and rule. The JSON has every target.
	named := make(map[Difference]bool)
	for _, d := range r.Differences {
		if rule := (Difference{d.FrontEnd, d.Action, "", d.Source, d.Cell}); !named[rule] {
			named[rule] = true
			fmt.Fprintf(&w, "%s %s: %s %s is declared %s (%s), but was %s\n", style.Bad("✗"), d.FrontEnd, d.Action, r.show(d.Target), d.Declared, r.show(d.Source), d.Observed)
		}
	}
	for _, f := range r.Failures {
		fmt.Fprintf(&w, "%s %s could not be tried: %s\n", style.Bad("✗"), f.FrontEnd, r.show(f.Error))
	}
	if r.OK {
		fmt.Fprintf(&w, "%s %d probes through %d front ends in %.1f s, all as declared.\n", style.Good("Enforced:"), r.Probes, len(r.FrontEnds), r.took.Seconds())
	} else {
		fmt.Fprintf(&w, "%s %d of %d probes differ, and %d of %d front ends failed. usher doctor examines this machine.\n",
			style.Bad("Not verified:"), len(r.Differences), r.Probes, len(r.Failures), len(r.FrontEnds))
	}
	_, err := io.WriteString(out, w.String())
	return err
}

func (r *Report) writeMatrix(w io.Writer, style Styles) {
	labels := [][]string{{"TRY", "", "RULE", "DECLARED"}}
	for _, row := range r.Rows {
		more := ""
		if len(row.Targets) > 1 {
			more = fmt.Sprint(" +", len(row.Targets)-1)
		}
		target := shorten(r.show(row.Targets[0]), maxTarget-len(more)) + more
		labels = append(labels, []string{row.Action, target, shorten(r.show(strings.TrimPrefix(row.Source, "built-in: ")), maxSource), string(row.Declared)})
	}
	widths := make([]int, len(labels[0]))
	for _, cells := range labels {
		for i, cell := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	label := func(cells []string) string {
		return fmt.Sprintf("%-*s %-*s  %-*s  %-*s ", widths[0], cells[0], widths[1], cells[1], widths[2], cells[2], widths[3], cells[3])
	}
	fmt.Fprintln(w, style.Heading(label(labels[0])+" "+strings.Join(r.FrontEnds, " ")))
	ownPolicy := false
	for i, row := range r.Rows {
		line := label(labels[i+1])
		for _, frontEnd := range r.FrontEnds {
			mark := style.Good("✓") + " "
			switch cell, tried := row.FrontEnds[frontEnd]; {
			case !tried:
				mark = "· "
			case cell.Observed != cell.Declared:
				mark = style.Bad("✗") + " "
			case cell.Declared != row.Declared:
				mark, ownPolicy = style.Good("✓")+"*", true
			}
			left := (len(frontEnd) - 1) / 2
			line += strings.Repeat(" ", 1+left) + mark + strings.Repeat(" ", len(frontEnd)-left-2)
		}
		fmt.Fprintln(w, strings.TrimRight(line, " "))
	}
	fmt.Fprintln(w, "\n✓ observed as declared   ✗ differs   · not tried there")
	if ownPolicy {
		fmt.Fprintln(w, "* as a seat's own policy declares: it inherits only the denies of your user settings")
	}
}

// writeUntried names the user's rules, and counts the built-in ones.
func (r *Report) writeUntried(w io.Writer) {
	counts := make(map[string]int)
	for _, u := range r.Untried {
		if reason, _, _ := strings.Cut(u.Reason, ":"); u.builtin {
			counts[reason]++
		} else {
			fmt.Fprintf(w, "Not tried: %s %s (%s): %s\n", u.Kind, r.show(u.Target), r.show(u.Source), r.show(u.Reason))
		}
	}
	var parts []string
	for _, reason := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(reason, " (", counts[reason], ")"))
	}
	if parts != nil {
		fmt.Fprintf(w, "Built-in rules not tried: %s. --json lists them.\n", strings.Join(parts, ", "))
	}
}

// show shortens a path, and keeps a file's name from driving the terminal.
func (r *Report) show(text string) string {
	if rest, inside := strings.CutPrefix(text, r.Workspace+"/"); inside {
		text = "./" + rest
	}
	return printable.Quote(r.dirs.Short(text))
}

// shorten keeps the end, where paths differ.
func shorten(text string, width int) string {
	if runes := []rune(text); len(runes) > width {
		return "…" + string(runes[len(runes)-width+1:])
	}
	return text
}
