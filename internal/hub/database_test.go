package hub_test

import (
	"os"
	"strings"
	"testing"

	"github.com/gofrs/flock"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

func TestHubsWorkBehindADefaultPgBouncer(t *testing.T) {
	w, db := kit.NewWorld(t, kit.Self()), hubtest.PgBouncer(t, hubtest.Postgres(t))
	h := newProcessTeam(startHub(t, w, "--db", db, "--open-registration"))
	second := startHub(t, w, "--db", db).Client()
	held := h.hold(h.alpha, longPoll)
	second.As(h.owner.Token).Say(h.pod, "@alpha ping")
	expect(t, <-held, "events.0.type", "chat.mention")
	w.Must("hub", "backup", "--db", db, "backup.db")
}

// A database without tables is of version 0, and so in need of every migration.
func TestCommandsOnADatabaseDoNotMigrateIt(t *testing.T) {
	w, db := kit.NewWorld(t, kit.Self()), hubtest.Postgres(t)
	for args, want := range map[string]string{
		"hub link --db":                "start `usher hub` on it first",
		"hub lock-out owner --db":      "start `usher hub` on it first",
		"hub backup new.db --db":       "holds no hub's data",
		"hub restore --db restored.db": "holds no hub's data",
	} {
		if r := w.Run(append(strings.Fields(args), db)...); r.Code != 1 || !strings.Contains(r.Stderr, want) {
			t.Errorf("usher %s: status %d, %s", args, r.Code, r.Stderr)
		}
		if hubtest.Exec(db, `SELECT FROM hub_migrations`) == nil {
			t.Fatalf("usher %s made the tables", args)
		}
	}
}

func TestARefusedHubDoesNotMigrate(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	db := w.Write(w.Workspace+"/hub.db", "")
	running := flock.New(db + ".lock")
	must(t, running.Lock())
	defer running.Close()
	for _, name := range []string{db, w.Symlink(db, w.Outside+"/alias.db")} {
		if r := w.Run("hub", "--listen", "127.0.0.1:0", "--db", name); r.Code != 1 || !strings.Contains(r.Stderr, "another hub is using") {
			t.Errorf("status %d, %s", r.Code, r.Stderr)
		}
		data, err := os.ReadFile(db)
		must(t, err)
		if strings.Contains(string(data), "hub_migrations") {
			t.Fatal("it made the tables")
		}
	}
}
