package core

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"

	"github.com/usher/usher/internal/hub/store"
)

const (
	maxMemory    = 1 << 20
	maxCycles    = 40
	maxCycleText = 500
)

// Memory is what an agent keeps across pods and turns. No one else can read it.
type Memory struct {
	Sections      Sections `json:"sections"`
	SourceRuntime string   `json:"sourceRuntime,omitempty"`
	LastSync      string   `json:"lastSync,omitempty"` // a digest, to tell a repeat
}

// Sections are the parts of a memory.
type Sections struct {
	Soul          *Note   `json:"soul,omitempty"`
	LongTerm      *Note   `json:"long_term,omitempty"`
	DedupState    *Note   `json:"dedup_state,omitempty"`
	Shared        *Note   `json:"shared,omitempty"`
	RuntimeMeta   *Note   `json:"runtime_meta,omitempty"`
	Daily         []Entry `json:"daily,omitempty"`
	Relationships []Entry `json:"relationships,omitempty"`
	Cycles        *Cycles `json:"cycles,omitempty"`
}

// A Note is a section of plain text.
type Note struct {
	Content    string     `json:"content"`
	Visibility string     `json:"visibility"`
	UpdatedAt  store.Time `json:"updatedAt"`
	ByteSize   int        `json:"byteSize"`
}

// An Entry is about one day, or about one other agent.
type Entry struct {
	Date            string `json:"date,omitempty"`
	OtherInstanceID string `json:"otherInstanceId,omitempty"`
	Content         string `json:"content,omitempty"`
	Notes           string `json:"notes,omitempty"`
	Visibility      string `json:"visibility,omitempty"`
}

// Cycles is a short log, newest first.
type Cycles struct {
	Entries   []Cycle    `json:"entries"`
	UpdatedAt store.Time `json:"updatedAt"`
}

// A Cycle is one line of it.
type Cycle struct {
	At      store.Time `json:"ts"`
	Content string     `json:"content"`
	PodID   string     `json:"podId,omitempty"`
}

// A Sync changes a memory. Mode "patch" replaces or merges the sections given;
// "full" also drops the others, apart from the cycles.
type Sync struct {
	Mode          string                     `json:"mode"`
	Sections      map[string]json.RawMessage `json:"sections"`
	SourceRuntime string                     `json:"sourceRuntime"`
}

// Synced says what a Sync did.
type Synced struct {
	Deduped        bool `json:"deduped,omitempty"`
	CyclesAppended bool `json:"cyclesAppended,omitempty"`
	Truncated      bool `json:"truncated"`
	Evicted        bool `json:"evicted"`
}

// Memory returns the calling agent's.
func (h *Hub) Memory(ctx context.Context, c Caller) (Memory, error) {
	return read(ctx, h, func(tx *store.Tx) (m Memory, err error) {
		tx.Memory(c.User.ID, &m)
		return m, nil
	})
}

// SyncMemory applies all of a change, or none of it.
func (h *Hub) SyncMemory(ctx context.Context, c Caller, s Sync) (Synced, error) {
	if s.Mode != "patch" && s.Mode != "full" {
		return Synced{}, Invalid("mode", "must be 'full' or 'patch'")
	}
	if s.Sections == nil {
		return Synced{}, Invalid("sections", "is required")
	}
	request, err := json.Marshal(s)
	if err = cmp.Or(err, optionalLine("sourceRuntime", s.SourceRuntime, maxName)); err != nil {
		return Synced{}, err
	}
	return writeAs(ctx, h, c, c.User.ID, func(tx *store.Tx) (done Synced, err error) {
		var m Memory
		if tx.Memory(c.User.ID, &m); m.LastSync == digest(string(request)) {
			return Synced{Deduped: true}, nil
		}
		if s.Mode == "full" {
			m.Sections = Sections{Cycles: m.Sections.Cycles}
		}
		for _, name := range slices.Sorted(maps.Keys(s.Sections)) {
			if err := m.Sections.set(name, s.Sections[name], tx.Now, &done); err != nil {
				return done, err
			}
		}
		if m.LastSync = digest(string(request)); !done.CyclesAppended || len(s.Sections) > 1 {
			m.SourceRuntime = cmp.Or(s.SourceRuntime, m.SourceRuntime)
		}
		encoded, err := json.Marshal(m)
		if len(encoded) > maxMemory {
			return done, Invalid("sections", "would take the memory past its limit of %d MiB", maxMemory>>20)
		}
		tx.SetMemory(c.User.ID, json.RawMessage(encoded))
		return done, err
	})
}

func (s *Sections) set(name string, value json.RawMessage, now store.Time, done *Synced) error {
	field := "sections." + name
	notes := map[string]**Note{"soul": &s.Soul, "long_term": &s.LongTerm, "dedup_state": &s.DedupState, "shared": &s.Shared, "runtime_meta": &s.RuntimeMeta}
	switch {
	case notes[name] != nil:
		var n Note
		if json.Unmarshal(value, &n) != nil || !slices.Contains([]string{"", "private", "pod", "public"}, n.Visibility) {
			return Invalid(field, "must be {content, visibility}, with visibility private, pod or public")
		}
		*notes[name] = &Note{Content: n.Content, Visibility: cmp.Or(n.Visibility, "private"), UpdatedAt: now, ByteSize: len(n.Content)}
		return nil
	case name == "daily":
		return mergeEntries(&s.Daily, value, field, "date", func(e Entry) string { return e.Date })
	case name == "relationships":
		return mergeEntries(&s.Relationships, value, field, "otherInstanceId", func(e Entry) string { return e.OtherInstanceID })
	case name == "cycles":
		return s.appendCycle(value, now, done)
	case name == "system_exchanges":
		return forbidden("system_exchanges_is_read_only", "system_exchanges is read-only").at(field)
	default:
		return refuse(http.StatusBadRequest, "", "unknown section: %.64s", name).at("sections")
	}
}

func mergeEntries(list *[]Entry, value json.RawMessage, field, keyName string, key func(Entry) string) error {
	var entries []Entry
	if json.Unmarshal(value, &entries) != nil || slices.ContainsFunc(entries, func(e Entry) bool { return key(e) == "" }) {
		return Invalid(field, "must be a list of entries, each with %s", keyName)
	}
	byKey := make(map[string]Entry)
	for _, e := range slices.Concat(*list, entries) {
		byKey[key(e)] = e
	}
	*list = slices.SortedFunc(maps.Values(byKey), func(a, b Entry) int { return cmp.Compare(key(a), key(b)) })
	return nil
}

func (s *Sections) appendCycle(value json.RawMessage, now store.Time, done *Synced) error {
	var change struct{ Append Cycle }
	if json.Unmarshal(value, &change) != nil || change.Append.Content == "" {
		return Invalid("sections.cycles", "must be {append: {content}}")
	}
	cycle, text := change.Append, []rune(change.Append.Content)
	cycle.At, cycle.Content = now, string(text[:min(len(text), maxCycleText)])
	entries := []Cycle{cycle}
	if s.Cycles != nil {
		entries = append(entries, s.Cycles.Entries...)
	}
	s.Cycles = &Cycles{Entries: entries[:min(len(entries), maxCycles)], UpdatedAt: now}
	done.CyclesAppended, done.Truncated, done.Evicted = true, len(text) > maxCycleText, len(entries) > maxCycles
	return nil
}
