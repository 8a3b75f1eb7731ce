package store_test

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func TestMain(m *testing.M) { hubtest.Main(m) }

func open(t *testing.T, db string) *store.Store {
	t.Helper()
	s, err := store.Open(t.Context(), db, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { check(t, s.Close()) })
	check(t, s.Migrate(t.Context()))
	return s
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func write(t *testing.T, s *store.Store, fn func(*store.Tx)) {
	t.Helper()
	check(t, s.Write(t.Context(), store.Directory, func(tx *store.Tx) error { fn(tx); return nil }))
}

// seeded returns a store with the pod "pod" and the agents "a" and "b".
func seeded(t *testing.T, db string) *store.Store {
	s := open(t, db)
	write(t, s, func(tx *store.Tx) {
		tx.PutUser(store.User{ID: "owner", Name: "Owner", Email: "owner@example.com", Admin: true})
		tx.PutPod(store.Pod{ID: "pod", Name: "Demo", CreatorID: "owner", OwnerID: "owner"})
		for _, name := range []string{"a", "b"} {
			tx.PutAgentName(store.AgentName{Name: name, OwnerID: "owner"})
			tx.PutAgent(store.Agent{ID: name, Identity: commonly.Identity{AgentName: name}, Handle: name, OwnerID: "owner"})
		}
	})
	return s
}

func say(tx *store.Tx, text string) int64 {
	return tx.AddMessage(store.Message{PodID: "pod", UserID: "owner", Content: text, Created: tx.Now})
}

func TestAFailedTransactionChangesNothingAndWakesNoOne(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		s := seeded(t, db)
		changed, stop := s.Watch("pod")
		defer stop()
		for name, spoil := range map[string]func(*store.Tx) error{
			"its own error":      func(*store.Tx) error { return errors.New("no") },
			"a broken reference": func(tx *store.Tx) error { tx.AddMessage(store.Message{PodID: "none", UserID: "owner"}); return nil },
			"a NUL":              func(tx *store.Tx) error { say(tx, "\x00"); return nil },
			"a name twice":       func(tx *store.Tx) error { tx.PutUser(store.User{ID: "other", Name: "OWNER"}); return nil },
		} {
			if s.Write(t.Context(), "pod", func(tx *store.Tx) error { say(tx, "lost"); return spoil(tx) }) == nil {
				t.Errorf("%s was committed", name)
			}
		}
		write(t, s, func(tx *store.Tx) {
			if kept := tx.Messages("pod", store.Page{Limit: 9}); len(kept) > 0 || len(changed) > 0 {
				t.Errorf("kept %v, and woke %d", kept, len(changed))
			}
		})
	})
}

func TestWritesOfOneScopeTakeTurnsAcrossProcesses(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		stores := []*store.Store{seeded(t, db), open(t, db)}
		var writers sync.WaitGroup
		for i := range 40 {
			writers.Go(func() {
				write(t, stores[i%2], func(tx *store.Tx) {
					var n int
					tx.Memory("a", &n)
					tx.SetMemory("a", n+1)
				})
			})
		}
		writers.Wait()
		var n int
		if write(t, stores[0], func(tx *store.Tx) { tx.Memory("a", &n) }); n != 40 {
			t.Errorf("counted to %d of 40", n)
		}
	})
}

func TestEachEventAndEachClaimGoesToOneTaker(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		stores := []*store.Store{seeded(t, db), open(t, db)}
		var message int64
		write(t, stores[0], func(tx *store.Tx) {
			message = say(tx, "whose?")
			for range 60 {
				tx.AddEvent(store.Event{ID: store.NewID(), AgentID: "a", PodID: "pod"})
			}
		})
		var mu sync.Mutex
		taken, holders := map[string]int{}, map[string]bool{}
		var takers sync.WaitGroup
		for i := range 30 {
			takers.Go(func() {
				var events []store.Event
				var holder string
				check(t, stores[i%2].Lease(t.Context(), func(tx *store.Tx) error {
					events = tx.TakeEvents(store.Take{AgentID: "a", Limit: 2, Until: tx.Now.Add(time.Hour)})
					holder, _ = tx.Claim(message, []string{"a", "b"}[i%2], tx.Now.Add(time.Hour))
					return nil
				}))
				mu.Lock()
				defer mu.Unlock()
				holders[holder] = true
				for _, e := range events {
					taken[e.ID]++
				}
			})
		}
		takers.Wait()
		if len(taken) != 60 || len(holders) != 1 {
			t.Errorf("30 takers of 2 took %d different events, and saw the holders %v", len(taken), holders)
		}
	})
}

func TestAnEventIsDueAgainAfterItsLeaseUntilItFails(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		write(t, seeded(t, db), func(tx *store.Tx) {
			tx.AddEvent(store.Event{ID: "e", AgentID: "a", PodID: "pod"})
			take := func() []store.Event {
				tx.FailEvents("a", 2)
				return tx.TakeEvents(store.Take{AgentID: "a", Limit: 9, Until: tx.Now + 100})
			}
			first := take()[0]
			held := commonly.Delivery{EventID: "e", DeliveryID: first.DeliveryID}
			if tx.RenewEvent("b", held, tx.Now) || !tx.RenewEvent("a", held, tx.Now+200) {
				t.Error("a lease is renewed by its agent, and by no other")
			}
			if tx.Now += 150; len(take()) > 0 {
				t.Error("taken within its renewed lease")
			}
			if tx.Now += 50; take()[0].Attempts != 2 || tx.CloseEvent("a", held, "posted") || tx.ReleaseEvent("a", held) {
				t.Error("a second delivery must count, and end the first")
			}
			if tx.Now += 100; len(take()) > 0 || tx.Inbox("a").Open > 0 {
				t.Error("still open after its last attempt")
			}
		})
	})
}

func TestAChangeWakesOnlyThoseWhoWatchItsTopic(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		watcher := open(t, db)
		writer := watcher
		if store.IsURL(db) {
			writer = open(t, db)
		}
		a, stopA := watcher.Watch("a")
		defer stopA()
		b, stopB := watcher.Watch("b")
		defer stopB()
		write(t, writer, func(tx *store.Tx) {
			for range 1000 { // more than one notification holds
				tx.Notify(store.NewID())
			}
			tx.Notify("a")
		})
		kit.Eventually(t, "a wakes", func() bool { return len(a) == 1 })
		if len(b) > 0 {
			t.Error("b woke too")
		}
	})
}

func TestWatchersOutliveTheLossOfPostgresConnections(t *testing.T) {
	db := hubtest.Postgres(t)
	changed, stop := open(t, db).Watch("a")
	defer stop()
	check(t, hubtest.Exec(db, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`))
	kit.Eventually(t, "the watcher is told to look again", func() bool { return len(changed) == 1 })
	<-changed
	write(t, open(t, db), func(tx *store.Tx) { tx.Notify("a") })
	kit.Eventually(t, "it hears of later changes", func() bool { return len(changed) == 1 })
}

func TestOnlyAPersonsOwnAgentsAndNamesCountTowardTheirLimit(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		write(t, seeded(t, db), func(tx *store.Tx) {
			tx.PutUser(store.User{ID: "other", Name: "Other"})
			tx.PutAgentName(store.AgentName{Name: "c", OwnerID: "other"})
			got := []bool{tx.OwnsAgents("owner", 2), tx.OwnsAgents("owner", 3), tx.OwnsAgents("other", 1), tx.OwnsAgents("other", 2)}
			if !slices.Equal(got, []bool{true, false, true, false}) {
				t.Errorf("got %v", got)
			}
		})
	})
}

func TestSweepDeletesOnlyWhatHasExpired(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		write(t, seeded(t, db), func(tx *store.Tx) {
			start := tx.Now
			tx.AddToken(store.Token{Hash: "brief", ID: "1", Kind: store.LoginToken, Expires: start + 1})
			tx.AddToken(store.Token{Hash: "lasting", ID: "2", Kind: store.LoginToken})
			tx.AddEvent(store.Event{ID: "open", AgentID: "a", PodID: "pod"})
			tx.AddEvent(store.Event{ID: "closed", AgentID: "a", PodID: "pod"})
			tx.CloseEvent("a", commonly.Delivery{EventID: "closed"}, "posted")
			if tx.Now = start.Add(8 * 24 * time.Hour); tx.Token(store.LoginToken, "brief") != nil {
				t.Error("an expired token is found")
			}
			tx.Sweep()
			tx.Now = start
			kept := []bool{tx.Token(store.LoginToken, "brief") != nil, tx.Token(store.LoginToken, "lasting") != nil, tx.Event("a", "closed") != nil, tx.Event("a", "open") != nil}
			if !slices.Equal(kept, []bool{false, true, false, true}) {
				t.Errorf("kept %v", kept)
			}
		})
	})
}

func TestACopyHasEverythingOnEitherDatabase(t *testing.T) {
	source, binary := seeded(t, hubtest.SQLite(t)), []byte{0, 255, 1}
	var last int64
	write(t, source, func(tx *store.Tx) {
		last = say(tx, "kept")
		tx.AddEvent(store.Event{ID: "e", AgentID: "a", PodID: "pod"})
		tx.AddFile(store.File{ID: "empty", PodID: "pod"}, nil)
		tx.AddFile(store.File{ID: "binary", PodID: "pod"}, binary)
	})
	for _, db := range []string{hubtest.Postgres(t), hubtest.SQLite(t)} {
		target := open(t, db)
		check(t, source.CopyTo(t.Context(), target))
		write(t, target, func(tx *store.Tx) {
			tx.AddEvent(store.Event{ID: store.NewID(), AgentID: "a", PodID: "pod"})
			if tx.Message(last).Content != "kept" || say(tx, "next") <= last || !tx.Person("owner").Admin || tx.File("empty") == nil || !bytes.Equal(tx.FileContent("binary"), binary) {
				t.Error("the copy differs")
			}
			present, copied := tx.Tables()
			for _, table := range present {
				if !slices.Contains(copied, table) && table != "hub_migrations" && table != "sqlite_sequence" {
					t.Errorf("a copy leaves out the table %s", table)
				}
			}
		})
		if err := source.CopyTo(t.Context(), target); err == nil || !strings.Contains(err.Error(), "give an empty one") {
			t.Errorf("a copy over a hub's data: %v", err)
		}
		source = target
	}
}

func TestANewerOrForeignDatabaseIsRefused(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		s := open(t, db)
		for _, c := range [][2]string{{`INSERT INTO hub_migrations VALUES (99, 0)`, "version 99"}, {`DROP TABLE hub_migrations`, "not a hub's"}} {
			write(t, s, func(tx *store.Tx) { tx.Exec(c[0]) })
			if _, err := store.Open(t.Context(), db, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), c[1]) {
				t.Errorf("got %v, want %q", err, c[1])
			}
		}
	})
}

func TestAFileThatIsNoDatabaseIsLeftAsItIs(t *testing.T) {
	path, text := hubtest.SQLite(t), bytes.Repeat([]byte("notes\n"), 100)
	check(t, os.WriteFile(path, text, 0o600))
	_, err := store.Open(t.Context(), path, slog.New(slog.DiscardHandler))
	if after, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || !bytes.Equal(after, text) {
		t.Errorf("got %v, and the file has %d bytes", err, len(after))
	}
}
