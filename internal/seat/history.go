package seat

import (
	"errors"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/statefile"
)

// What a runner remembers between events. Losing any of it costs a fresh
// session or a repeated turn, so a failure here never stops the seat.

const (
	keptEvents   = 500
	keptSessions = 1000
	// inboxLife is how long an instance waits before it delivers again.
	inboxLife = 10 * time.Minute
)

func (r *runner) readCache(path string, value any) {
	if err := statefile.Read(path, value); err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("starting without a saved file", "error", err)
	}
}

func (r *runner) writeCache(path string, value any) {
	if err := statefile.WriteCache(path, value); err != nil {
		r.log.Warn("keeping this only in memory", "error", err)
	}
}

func (r *runner) eventsFile() string { return r.site.file(sessionsDir, r.seat.Key+eventsSuffix) }

// seen reads the ids at the first event, so that an idle seat holds none.
func (r *runner) seen(eventID string) bool {
	if r.handled == nil {
		r.readCache(r.eventsFile(), &r.handled)
	}
	return slices.Contains(r.handled, eventID)
}

func (r *runner) markSeen(eventID string) {
	if !r.seen(eventID) {
		r.handled = last(append(r.handled, eventID), keptEvents)
		r.writeCache(r.eventsFile(), r.handled)
	}
}

type session struct {
	ID       string    `json:"sessionId"`
	LastTurn time.Time `json:"lastTurn,omitzero"`
}

func (r *runner) session(podID string) string {
	if r.sessions == nil {
		r.readCache(r.site.file(sessionsDir, r.seat.Key), &r.sessions)
	}
	return r.sessions[podID].ID
}

func (r *runner) keepSession(podID, id string) {
	if r.session(podID) == "" && id == "" {
		return
	}
	if r.sessions == nil {
		r.sessions = map[string]session{}
	}
	r.sessions[podID] = session{id, time.Now().UTC().Truncate(time.Millisecond)}
	if len(r.sessions) > keptSessions {
		delete(r.sessions, slices.MinFunc(slices.Collect(maps.Keys(r.sessions)), func(a, b string) int {
			return r.sessions[a].LastTurn.Compare(r.sessions[b].LastTurn)
		}))
	}
	r.writeCache(r.site.file(sessionsDir, r.seat.Key), r.sessions)
}

// An inbox holds the events that a runner has taken. If it is killed, the next
// one answers them without waiting for the instance to notice.
type inbox struct {
	Version int              `json:"version"`
	TakenAt time.Time        `json:"takenAt"`
	Events  []commonly.Event `json:"events"`
}

func (r *runner) inboxFile() string { return r.site.file(inboxDir, r.seat.Key) }

func (r *runner) saveInbox(events []commonly.Event) {
	if !r.client.IsHub() { // the hub delivers them again at the next poll
		r.writeCache(r.inboxFile(), inbox{formatVersion, time.Now().UTC(), events})
	}
}

func (r *runner) readInbox() []commonly.Event {
	var in inbox
	if err := readVersioned(r.inboxFile(), &in, &in.Version); err != nil {
		r.log.Warn("the instance will deliver the last run's events again", "error", err)
		return nil
	}
	if time.Since(in.TakenAt) > inboxLife {
		return nil
	}
	return in.Events
}

func (r *runner) clearInbox() {
	if err := remove(r.inboxFile()); err != nil {
		r.log.Warn("could not clear the inbox", "error", err)
	}
}
