package seat

import (
	"maps"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
)

// Agents that wake on each other's messages would never stop by themselves.
const (
	cascadeCap       = 3
	directCascadeCap = 5
	cascadeQuiet     = 10 * time.Minute
)

// A cascade counts, for each pod, the turns in a row that agents set off.
type cascade map[string]streak

type streak struct {
	turns int
	last  time.Time
}

// allows reports whether an event from another agent may start a turn. Plain
// mentions always may: the server limits those.
func (c cascade) allows(podID string, e commonly.Event, now time.Time) bool {
	maps.DeleteFunc(c, func(_ string, s streak) bool { return now.Sub(s.last) >= cascadeQuiet })
	switch {
	case e.Payload.DMKind != "" || e.Type == commonly.EventDirectMessage:
		return c[podID].turns < directCascadeCap
	case e.Type == commonly.EventMention:
		return true
	default:
		return c[podID].turns < cascadeCap
	}
}

// count notes a turn. One that a person set off ends the streak.
func (c cascade) count(podID string, fromAgent bool, now time.Time) {
	if fromAgent {
		c[podID] = streak{c[podID].turns + 1, now}
	} else {
		delete(c, podID)
	}
}
