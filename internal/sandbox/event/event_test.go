package event

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
)

func TestAFloodOfRefusalsHidesNothingElseFromTheLog(t *testing.T) {
	d := dirs.Dirs{State: t.TempDir()}
	if err := os.MkdirAll(d.Live(), 0o700); err != nil {
		t.Fatal(err)
	}
	e := NewBus(d, "flooded")
	for i := range 2 * maxLogged {
		e.Emit(Event{Kind: Denied, Message: "refused " + strconv.Itoa(i)})
	}
	for range 2 {
		e.Emit(Event{Kind: Allowed, Message: "connected"})
		e.Emit(Event{Kind: Alert, Message: "appeared"})
	}
	log, err := ReadLog(d, "flooded")
	if err != nil || len(log) != maxLogged+3 {
		t.Fatalf("the log has %d lines: %v", len(log), err)
	}
	for i, want := range []string{"the rest are not logged", "connected", "appeared"} {
		if got := log[maxLogged+i].Message; !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
