package shell

import (
	"context"
	"strings"
	"time"
	"unicode"

	"github.com/usher/usher/internal/frontend/job"
	"github.com/usher/usher/internal/frontend/slash"
	"github.com/usher/usher/internal/sandbox"
)

// listing prints the files, or in bash the programs, whose names start with $1.
const listing = `case $1 in "~/"*) set -- "$HOME${1#?}" "$2";; esac
if [ "$2" ]; then compgen -c -- "$1" | while read -r f; do printf '%s\0' "${f#"$1"}"; done; exit; fi
for f in "$1"*; do [ -d "$f" ] && f=$f/; [ -e "$f" ] && printf '%s\0' "${f#"$1"}"; done`

// complete returns what Tab adds to the start of a line. Names from the
// sandbox are never added to a slash command, and never make one.
func complete(ctx context.Context, sb *sandbox.Sandbox, dir, line string) string {
	var endings []string
	for _, c := range slash.Commands() {
		if ending, fits := strings.CutPrefix("/"+c.Name+" ", line); fits && len(line) > 1 {
			endings = append(endings, ending)
		}
	}
	if name, _, _ := slash.Split(line); endings != nil || isCommand(name) || strings.TrimSpace(line) == "" {
		return commonStart(endings)
	}
	word := line[strings.LastIndexAny(line, " =<>|;(")+1:]
	program := ""
	if word == line && !strings.Contains(word, "/") {
		program = "yes"
	}
	list := sandbox.Command{Argv: []string{job.Shell(sb), "-c", listing, "sh", word, program}, Dir: dir, Timeout: 3 * time.Second}
	result, err := sb.Run(ctx, list, 1<<20)
	if err != nil || result.Truncated {
		return ""
	}
	ending := commonStart(strings.Split(strings.TrimSuffix(string(result.Stdout), "\x00"), "\x00"))
	var quoted strings.Builder
	for _, r := range ending {
		if !unicode.IsPrint(r) || r == unicode.ReplacementChar {
			break
		}
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._-+,@%:", r) {
			quoted.WriteByte('\\')
		}
		quoted.WriteRune(r)
	}
	if name, _, _ := slash.Split(line + quoted.String()); isCommand(name) {
		return ""
	}
	return quoted.String()
}

func isCommand(name string) bool {
	_, known := slash.Find(name)
	return known
}

func commonStart(texts []string) string {
	if len(texts) == 0 {
		return ""
	}
	start := texts[0]
	for _, text := range texts {
		for !strings.HasPrefix(text, start) {
			start = start[:len(start)-1]
		}
	}
	return start
}
