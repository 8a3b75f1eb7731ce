package checkpoint

import (
	"bufio"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/usher/usher/internal/sys/printable"
)

// table aligns rows whose cells end in tabs.
func table(rows []string) string {
	var aligned, out strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, row)
	}
	w.Flush()
	for line := range strings.Lines(aligned.String()) {
		out.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return out.String()
}

func (c Checkpoint) when() string {
	switch command := printable.Quote(cmp.Or(c.Command, "a run")); c.Kind {
	case Start:
		return "start of " + command
	case End:
		return "end of " + command
	case Step:
		return "step of " + command
	}
	return strings.ReplaceAll(string(c.Kind), "-", " ")
}

// String returns the list as a table, and what is left out.
func (l Listing) String() string {
	if len(l.Checkpoints) == 0 {
		return "There are no checkpoints here. They are taken when an agent runs, or with --checkpoint.\n"
	}
	rows := []string{"ID\tTIME\tTAKEN AT\tSINCE THE ONE BEFORE"}
	for _, c := range l.Checkpoints {
		id, changes := c.ID, ""
		if id == l.LastRun {
			id += "*"
		}
		if !c.Changes.Empty() {
			changes = c.Changes.String()
		}
		for i, path := range c.Changes.Paths {
			changes += []string{": ", ", "}[min(i, 1)] + printable.Quote(path)
		}
		if c.Changes.Files > len(c.Changes.Paths) {
			changes += ", ..."
		}
		rows = append(rows, strings.Join([]string{id, c.Time.Local().Format(time.DateTime), c.when(), changes}, "\t"))
	}
	text := table(rows) + "* The last run began here; diff and undo go back to it unless you name another.\n"
	if len(l.LeftOut) > 0 {
		text += "Left out:\n" + l.LeftOut.String()
	}
	return text
}

func (r Ref) String() string {
	short := func(id string) string {
		if name, ok := strings.CutPrefix(id, "refs/heads/"); ok {
			return printable.Quote(name)
		}
		return printable.Quote(id[:min(len(id), 8)])
	}
	name := strings.NewReplacer("refs/heads/", "branch ", "refs/tags/", "tag ", "refs/remotes/", "remote branch ", "refs/stash", "the stash").Replace(r.Name)
	if name = printable.Quote(name); r.Repository != ".git" {
		name += " in " + printable.Quote(r.Repository)
	}
	switch {
	case r.From == "":
		return name + ": created at " + short(r.To)
	case r.To == "":
		return name + ": deleted, from " + short(r.From)
	}
	return name + ": from " + short(r.From) + " to " + short(r.To)
}

// Stat returns a line for each file and each ref, and one that sums them up.
func (d *Diff) Stat(style Style) string {
	var rows []string
	for _, f := range d.Files {
		amount := f.Withheld
		if f.Binary {
			amount = "binary"
		} else if f.Added+f.Removed > 0 {
			amount = style.paint(green, fmt.Sprintf("+%d", f.Added)) + " " + style.paint(red, fmt.Sprintf("-%d", f.Removed))
		}
		rows = append(rows, fmt.Sprintf("  %s\t%s\t%s", f.Status, printable.Quote(f.Path), amount))
	}
	return table(rows) + d.Footer()
}

// Footer returns what a patch does not show: git's refs, and the sum.
func (d *Diff) Footer() string {
	var text strings.Builder
	for _, ref := range d.Refs {
		fmt.Fprintf(&text, "  %s\n", ref)
	}
	return fmt.Sprintf("%sSince checkpoint %s, %s.\n", &text, d.From, d.Summary)
}

// maxShown bounds the lines of a plan that nothing marks. A marked one is always shown.
const maxShown = 100

// Text returns the plan for a person to approve, with the change of each guarded file.
func (p *Plan) Text(style Style) (string, error) {
	var text strings.Builder
	if p.Empty() {
		fmt.Fprintf(&text, "There is nothing to undo since checkpoint %s.\n", p.ID)
	} else {
		fmt.Fprintf(&text, "Going back to checkpoint %s will:\n", p.ID)
	}
	var shown, unshown, repository int
	repositoryYours := false
	for i, a := range p.Actions {
		mark := a.mark()
		switch {
		case a.Repository && !a.Guarded && !a.Unsaved:
			repository, repositoryYours = repository+1, repositoryYours || a.Yours && !strings.HasSuffix(a.path, "/index")
		case a.Verb != Restore && i+1 < len(p.Actions) && strings.HasPrefix(p.Actions[i+1].path, a.path+"/"):
			// what is in the directory stands for it
		case mark == "" && shown == maxShown:
			unshown++
		default:
			if mark == "" {
				shown++
			}
			colour := map[Verb]string{Recreate: green, Remove: red}[a.Verb]
			fmt.Fprintf(&text, "  %s  %s%s\n", style.paint(colour, fmt.Sprintf("%-8s", a.Verb)), printable.Quote(a.Path), style.paint(yellow, mark))
		}
	}
	if unshown > 0 {
		fmt.Fprintf(&text, "  and %d more; usher diff --stat %s lists them\n", unshown, p.ID)
	}
	if repository > 0 {
		mark := (&Action{Yours: repositoryYours}).mark()
		fmt.Fprintf(&text, "  %-8s  %s of the repository%s\n", Restore, count(repository, "file"), style.paint(yellow, mark))
	}
	for _, ref := range p.Refs {
		fmt.Fprintf(&text, "            %s\n", ref)
	}
	if len(p.Left) > 0 {
		text.WriteString("Left as it is:\n" + p.Left.String())
	}
	patch := patcher{out: bufio.NewWriter(&text), objects: p.objects, style: max(style, Readable)}
	for _, a := range p.Actions {
		if f, listed := new(Store).describe(a.change); listed && a.Guarded {
			f.Path = a.Path
			if err := patch.file(strings.TrimPrefix(a.Path, "/"), f); err != nil {
				return "", err
			}
		}
	}
	err := patch.out.Flush()
	return text.String(), err
}

func (a *Action) mark() string {
	var marks []string
	if a.Yours {
		marks = append(marks, "YOURS: changed after the run ended")
	}
	if a.Unsaved {
		marks = append(marks, "CANNOT BE TAKEN BACK: "+a.from.why.String())
	}
	if a.Guarded {
		marks = append(marks, "protected or hidden; the change is shown below")
	}
	if a.from.why == unreadable {
		marks = append(marks, "not readable now; if it is yours, with all that is in it")
	}
	if len(marks) == 0 {
		return ""
	}
	return "  (" + strings.Join(marks, "; ") + ")"
}

// String says what was done, and how to take it back.
func (r Result) String() string { return r.Text("usher undo") }

// Text is String for a front end whose command has another name.
func (r Result) Text(command string) string {
	if r.Before == "" {
		return "Nothing was changed."
	}
	done := fmt.Sprintf("Back at checkpoint %s. To take this back: %s %s", r.Plan.ID, command, r.Before)
	return strings.Join(append(slices.Clone(r.Notes), done), "\n")
}
