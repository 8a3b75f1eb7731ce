package core

import (
	"context"

	"github.com/usher/usher/internal/hub/store"
)

// Once returns a caller for one change that may be asked for twice, as by a
// double click or a retry. key must hold a random value that only the caller
// knows. The change and the record of its key share a transaction, so a repeat
// is refused by every hub process. Repeated tells that refusal from others.
func (c Caller) Once(key string) Caller {
	c.once = c.User.ID + " " + key
	return c
}

// Repeated reports whether the caller's one change has been made.
func (h *Hub) Repeated(ctx context.Context, c Caller) bool {
	if c.once == "" {
		return false
	}
	made, err := read(ctx, h, func(tx *store.Tx) (bool, error) { return tx.Submitted(c.derive("submission")), nil })
	return made && err == nil
}

// derive returns a random value, which is the same for each repeat of a change.
func (c Caller) derive(purpose string) string {
	if c.once == "" {
		return newSecret()
	}
	return digest(purpose + " " + c.once)
}

// newID returns the id of what a change makes, so that a repeat can lead to it.
func (c Caller) newID() string { return c.derive("id")[:idLength] }

const idLength = 24

func repeated() *Refusal { return conflict("repeated", "That has been done already") }
