package seat

import (
	"errors"
	"fmt"
	"strings"

	"github.com/usher/usher/internal/agent"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/printable"
)

// A refusal is a reason to take no turn, which trying again would not change.
// The room is told, and the event is ended.
type refusal struct {
	reason string // for the acknowledgement
	commonly.Problem
}

func (r *refusal) Error() string { return r.String() }

func sentence(text string) string { return strings.TrimRight(printable.Line(text), ".") + "." }

// Problem puts an error in words for the people who wait for a seat.
func (site Site) Problem(key string, err error) commonly.Problem {
	p := problemOf(key, err)
	p.Cause = site.shorten(p.Cause)
	return p
}

// shorten keeps the operator's home directory out of what a room reads.
func (site Site) shorten(text string) string {
	return strings.ReplaceAll(text, site.Dirs.Home+"/", "~/")
}

func problemOf(key string, err error) commonly.Problem {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.Problem
	}
	because := func(what, next string) commonly.Problem {
		return commonly.Problem{Cause: sentence(what + ": " + err.Error()), Next: next}
	}
	seeLog := fmt.Sprintf("The log of usher on its machine has more, under seat=%s.", key)
	failure, ok := errors.AsType[*agent.TurnError](err)
	switch {
	case errors.Is(err, ErrRejected):
		return commonly.Problem{Cause: "The server rejects the seat's token.", Next: "Its owner can restart it with a new token, or attach it again."}
	case errors.Is(err, errExposed): // it names a pod, which the reader may not know of
		return commonly.Problem{Cause: "This seat has no jail, and one of its pods is not known to be private.", Next: "Its operator can " + confineHint + "."}
	case errors.Is(err, errUndelivered):
		return because("The agent answered, but the server did not take the answer", "Ask again.")
	case !ok:
		return because("The seat cannot work", "Its operator must put that right. "+seeLog)
	case failure.Kind == agent.Misconfigured:
		return because("The agent cannot work as it is set up", "Its operator must correct the key, the login or the model, and start usher again.")
	case failure.Kind == agent.RateLimited:
		return because("The model's provider is turning requests away", "Wait for the seat to try again.")
	case failure.Kind == agent.TimedOut:
		return because("The turn ran out of time", "Ask for a smaller step, or have the operator raise COMMONLY_AGENT_RUN_TIMEOUT_MS.")
	default:
		return because("The agent failed", seeLog)
	}
}
