package core

import (
	"context"

	"github.com/usher/usher/internal/hub/store"
)

// These are the store's transactions, for a function that has a result. A
// change on a caller's behalf goes through one whose name ends in As.

func read[T any](ctx context.Context, h *Hub, fn func(*store.Tx) (T, error)) (result T, err error) {
	err = h.store.Read(ctx, into(&result, fn))
	return result, err
}

func write[T any](ctx context.Context, h *Hub, scope string, fn func(*store.Tx) (T, error)) (result T, err error) {
	err = h.store.Write(ctx, scope, into(&result, fn))
	return result, err
}

func writeAs[T any](ctx context.Context, h *Hub, c Caller, scope string, fn func(*store.Tx) (T, error)) (result T, err error) {
	err = h.changeAs(ctx, c, scope, into(&result, fn))
	return result, err
}

func leaseAs[T any](ctx context.Context, h *Hub, c Caller, fn func(*store.Tx) (T, error)) (result T, err error) {
	err = h.store.Lease(ctx, c.checked(into(&result, fn)))
	return result, err
}

// changeAs is writeAs for a function that has none.
func (h *Hub) changeAs(ctx context.Context, c Caller, scope string, fn func(*store.Tx) error) error {
	return h.store.Write(ctx, scope, c.checked(func(tx *store.Tx) error {
		if c.once != "" && !tx.AddSubmission(c.derive("submission")) {
			return repeated()
		}
		return fn(tx)
	}))
}

// checked runs fn only while the caller's token holds. A client can take
// minutes over a request's body, and so outlast its own revocation.
func (c Caller) checked(fn func(*store.Tx) error) func(*store.Tx) error {
	return func(tx *store.Tx) error {
		if !c.local && tx.Token(c.Token.Kind, c.Token.Hash) == nil {
			return unauthorized(c.Token.Kind, "revoked")
		}
		return fn(tx)
	}
}

func into[T any](result *T, fn func(*store.Tx) (T, error)) func(*store.Tx) error {
	return func(tx *store.Tx) (err error) {
		*result, err = fn(tx)
		return err
	}
}
