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
	endings := slash.Complete(sb, line)
	if name, _, _ := slash.Split(line); endings != nil && len(line) > 1 || isCommand(name) || strings.TrimSpace(line) == "" {
		return slash.CommonStart(endings)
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
	ending := slash.CommonStart(strings.Split(strings.TrimSuffix(string(result.Stdout), "\x00"), "\x00"))
	if cut := strings.IndexFunc(ending, func(r rune) bool { return !unicode.IsPrint(r) || r == unicode.ReplacementChar }); cut >= 0 {
		ending = ending[:cut]
	}
	ending = slash.Escape(ending)
	if name, _, _ := slash.Split(line + ending); isCommand(name) {
		return ""
	}
	return ending
}

func isCommand(name string) bool {
	_, known := slash.Find(name)
	return known
}
