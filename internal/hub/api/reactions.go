package api

import (
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

type reaction struct {
	Emoji string          `json:"emoji"`
	Count int             `json:"count"`
	Mine  bool            `json:"mine"`
	Users []commonly.User `json:"users"`
}

// reactionsOf groups a message's reactions, which come in order of emoji.
func (r *request) reactionsOf(all []store.Reaction) []reaction {
	groups := []reaction{}
	for _, one := range all {
		if len(groups) == 0 || groups[len(groups)-1].Emoji != one.Emoji {
			groups = append(groups, reaction{Emoji: one.Emoji})
		}
		g := &groups[len(groups)-1]
		g.Count++
		g.Mine = g.Mine || one.UserID == r.caller.User.ID
		g.Users = append(g.Users, commonly.User{ID: one.UserID, Username: one.Name})
	}
	return groups
}

type emoji struct {
	Emoji string `json:"emoji"`
}

func addReaction(r *request, body emoji) (any, error) { return r.react(body.Emoji, true) }

func removeReaction(r *request) (any, error) { return r.react(r.PathValue("emoji"), false) }

func (r *request) react(emoji string, add bool) (any, error) {
	id, err := r.message()
	if err != nil {
		return nil, err
	}
	all, err := r.hub.React(r.Context(), r.caller, id, emoji, add)
	return struct {
		okay
		Reactions []reaction `json:"reactions"`
	}{okay{true}, r.reactionsOf(all)}, err
}
