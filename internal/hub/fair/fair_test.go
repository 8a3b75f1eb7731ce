package fair

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestAQueueHoldsBackOnlyItsKeyAndForgetsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, running := NewQueue(2), make(chan struct{}, 5)
		ctx, cancel := context.WithCancel(t.Context())
		for range 5 {
			go func() {
				_ = q.Do(ctx, "slow", func() error {
					running <- struct{}{}
					<-ctx.Done()
					return nil
				})
			}()
		}
		synctest.Wait()
		ran := errors.New("it ran")
		if err := q.Do(ctx, "other", func() error { return ran }); !errors.Is(err, ran) || len(running) != 2 {
			t.Errorf("another key got %v, while %d ran", err, len(running))
		}
		cancel()
		synctest.Wait()
		if len(q.byKey) > 0 {
			t.Errorf("kept %v", q.byKey)
		}
	})
}

func TestAFullTableEvictsTheLeastUsedItemOfThePeerWithMost(t *testing.T) {
	table := NewTable[string](4)
	for _, item := range []string{"b1", "a1", "a2", "a3"} {
		if _, full := table.Add(item[:1], item); full {
			t.Fatalf("full at %s", item)
		}
	}
	table.Touch("a1")
	if evicted, full := table.Add("c", "c1"); !full || evicted != "a2" {
		t.Errorf("evicted %q", evicted)
	}
	for _, item := range []string{"a1", "a2", "a3", "b1", "c1"} {
		table.Remove(item)
	}
	if table.Len() > 0 || len(table.byPeer) > 0 {
		t.Errorf("kept %v", table.byPeer)
	}
}
