package console

import (
	"cmp"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

// A status is a seat's state in a word.
type status struct {
	Status, Tone string // the tone is good, busy, warn, bad or quiet
	// Trouble says why the seat will not answer as things are.
	Trouble *commonly.Problem
}

func troubled(word, tone, cause, next string) status {
	return status{word, tone, &commonly.Problem{Cause: cause, Next: next}}
}

// heardFrom reports whether whatever runs the seat has reported lately.
func heardFrom(s core.Seat) bool {
	if s.Machine != nil {
		return core.Online(*s.Machine)
	}
	return s.Reported.Add(core.OfflineAfter) > store.Now()
}

func statusOf(s core.Seat) status {
	byHand := "Its owner, " + s.Owner + ", can start it with `usher agent run " + s.AgentName + "`."
	switch r := s.Report; {
	case s.Removed:
		return troubled("Removed", "quiet", "It is in no pod.", "To bring it back, add a seat of this name.")
	case s.Machine == nil && !s.HasToken:
		return troubled("On no machine", "quiet", "No machine runs it.", "Its owner, "+s.Owner+", can choose one on its page.")
	case s.Machine == nil && r == nil:
		return troubled("Attached by hand", "quiet", "It is run by hand, and has not said whether it is running.", byHand)
	case s.Machine == nil && (!heardFrom(s) || r.State == commonly.StateStopped):
		return troubled("Stopped", "quiet", "It is run by hand, and is not running.", byHand)
	case !heardFrom(s):
		return troubled("Machine offline", "warn", "The daemon on "+s.Machine.Label()+" is not running, or cannot reach the hub.",
			"It answers once "+s.Owner+" starts that with `usher up` or `usher daemon run`.")
	case r == nil || !s.HasToken && r.State == commonly.StateRunning: // it has yet to take a new token
		return status{Status: "Starting", Tone: "busy"}
	default:
		return reported(r)
	}
}

func reported(r *commonly.SeatState) status {
	// A released daemon names no problem, and its error is for the seat's owner alone.
	trouble := cmp.Or(r.Problem, &commonly.Problem{Cause: sentence(cmp.Or(r.LastError, "Its machine cannot run it as things are")), Next: "Its owner finds more on its page."})
	running := r.State == commonly.StateRunning
	switch {
	case len(r.Refusals) > 0 || r.Phase == commonly.PhaseRefused:
		if running { // it answers as it was declared before
			trouble = nil
		}
		return status{"Refused", "bad", trouble}
	case r.Phase == commonly.PhaseBusy:
		return status{Status: "Working", Tone: "busy"}
	case r.Phase == commonly.PhaseRetrying:
		return status{"Retrying", "warn", trouble}
	case r.Phase == commonly.PhaseFailed || r.State == commonly.StateCrashed:
		return status{"Failed", "bad", trouble}
	case running:
		return status{Status: "Ready", Tone: "good"}
	default:
		return status{"Stopped", "quiet", trouble}
	}
}
