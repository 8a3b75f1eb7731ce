package slash

import (
	"fmt"
	"path/filepath"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

// Help lists the commands, and then more rows of a name, a tab and a summary.
func Help(more ...string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, c := range Commands() {
		fmt.Fprintf(table, "/%s %s\t%s\n", c.Name, c.Usage, c.Summary)
	}
	fmt.Fprintln(table, strings.Join(append([]string{"/help\tShow this list"}, more...), "\n"))
	_ = table.Flush() // a Builder cannot fail
	return text.String()
}

// Complete returns the endings that Tab could add to the start of a line: of a
// command's name, or of a directory's.
func Complete(sb *sandbox.Sandbox, line string) (endings []string) {
	for _, c := range Commands() {
		if ending, fits := strings.CutPrefix("/"+c.Name+" ", line); fits && ending != "" && line != "" {
			endings = append(endings, ending)
		}
	}
	name, rest, _ := Split(line)
	args, err := words(rest)
	if endings != nil || !strings.HasSuffix(name, "-dir") || err != nil || len(args) == 0 || strings.ContainsAny(rest, `'"`) {
		return endings
	}
	typed, start := filepath.Split(args[len(args)-1])
	dir := dirs.Dirs{Home: sb.Policy().Frame().Home}.Abs(typed, sb.Workspace())
	// The sandbox must not choose what is granted, as it could with a link of its own.
	if strings.HasSuffix(line, " ") && !strings.HasSuffix(line, `\ `) || sb.Wrote(dir) {
		return nil
	}
	const most = 10_000
	entries, _ := survey.ReadDir(dir, most)
	for _, entry := range entries {
		ending, fits := strings.CutPrefix(entry.Name(), start)
		hidden := start == "" && strings.HasPrefix(ending, ".")
		if fits && !hidden && printable.Is(ending) && isDir(sb, filepath.Join(dir, entry.Name())) {
			endings = append(endings, Escape(ending)+"/")
		}
	}
	return endings
}

// Escape puts a backslash before each character that a shell would act on.
func Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+,@%:", r) {
			escaped.WriteByte('\\')
		}
		escaped.WriteRune(r)
	}
	return escaped.String()
}

// CommonStart returns what all the texts start with.
func CommonStart(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	start := texts[0]
	for _, text := range texts {
		for !strings.HasPrefix(text, start) {
			start = start[:len(start)-1]
		}
	}
	return strings.ToValidUTF8(start, "")
}
