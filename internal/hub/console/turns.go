package console

import (
	"context"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/protocol/commonly"
)

// mostFiles is how many changed files a room names.
const mostFiles = 5

// A shownTurn is a turn with the sums of its changes.
type shownTurn struct {
	core.Turn
	CSRF, Path            string
	Files, Added, Removed int
	First                 []commonly.FileChange
}

func (r *request) shown(t core.Turn) shownTurn {
	s := shownTurn{Turn: t, CSRF: r.csrf, Path: "/pods/" + t.PodID + "/turns/" + t.ID}
	if c := t.Report.Changes; c != nil {
		s.Files, s.First = len(c.Files)+c.MoreFiles, c.Files[:min(len(c.Files), mostFiles)]
		for _, f := range c.Files {
			s.Added, s.Removed = s.Added+f.Added, s.Removed+f.Removed
		}
	}
	return s
}

func turnPage(r *request) (v view, err error) {
	t, files, err := r.hub.Turn(r.Context(), r.caller, r.pod(), r.PathValue("id"))
	return view{Template: "turn", Title: "Changes by @" + t.Seat.Handle, Here: "/pods/" + t.PodID, Data: struct {
		Turn  shownTurn
		Files []commonly.FileChange
	}{r.shown(t), files}}, err
}

func onTurn(change func(*core.Hub, context.Context, core.Caller, string, string) error) action {
	return func(r *request) (string, error) {
		return "/pods/" + r.pod(), change(r.hub, r.Context(), r.caller, r.pod(), r.PathValue("id"))
	}
}
