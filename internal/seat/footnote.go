package seat

import (
	"context"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

// withFootnote adds to an answer's messages what the hub would show of the
// turn, for a server that takes no reports on turns.
func (t *turn) withFootnote(ctx context.Context, parts []string) []string {
	if t.client.HasTurns() || t.event.Type == commonly.EventAsk || t.event.Type == commonly.EventThreadMention {
		return parts
	}
	turn := t.progress.snapshot()
	var lines []string
	for _, problem := range turn.Problems {
		lines = append(lines, inert(problem.String()))
	}
	for _, r := range turn.Requests {
		lines = append(lines, fmt.Sprintf("The seat needs %s %s. Its operator can grant that with `%s`.", r.Kind, inert(r.Target), r.Approve))
	}
	if turn.Changes != nil && t.seat.Environment.HasRepository() {
		lines = append(lines, t.describeChanges(ctx, turn.Changes))
	}
	switch note := strings.Join(lines, "\n\n"); {
	case note == "":
	case len(parts) < mostParts:
		parts = append(parts, note)
	default:
		parts[len(parts)-1] += "\n\n" + note
	}
	return parts
}

// inert keeps text from a sandbox from mentioning anyone or passing for an upload.
func inert(text string) string {
	return strings.NewReplacer("@", "@\u200b", "[[", "[\u200b[").Replace(printable.LineOf(text, 2000))
}

func (t *turn) describeChanges(ctx context.Context, c *commonly.Changes) string {
	var patch strings.Builder
	added, removed := 0, 0
	for _, file := range c.Files {
		added, removed = added+file.Added, removed+file.Removed
		fmt.Fprintf(&patch, "--- a/%s\n+++ b/%[1]s\n%s", file.Path, file.Patch)
		if file.Omitted != "" {
			fmt.Fprintf(&patch, "(not shown: %s)\n", file.Omitted)
		}
	}
	text := fmt.Sprintf("Files changed: %d (+%d -%d). New commits on %s: %d.", len(c.Files)+c.MoreFiles, added, removed, inert(c.Branch), len(c.Commits))
	if len(c.Pushed) > 0 {
		text += " Pushed: " + inert(strings.Join(c.Pushed, ", ")) + "."
	}
	if len(c.Files) == 0 {
		return text
	}
	file, err := t.client.Upload(ctx, t.podID, "changes.diff.txt", "text/plain", []byte(patch.String()))
	if err != nil {
		return text + " The diff could not be uploaded: " + inert(sentence(err.Error()))
	}
	return text + "\n\n" + file.Marker()
}
