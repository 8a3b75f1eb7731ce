package api

import (
	"encoding/json"

	"github.com/usher/usher/internal/hub/core"
)

const memorySchema = 2

func getMemory(r *request) (any, error) {
	m, err := r.hub.Memory(r.Context(), r.caller)
	reply := struct {
		Content       string        `json:"content"`
		Sections      core.Sections `json:"sections,omitzero"`
		SourceRuntime string        `json:"sourceRuntime,omitempty"`
		SchemaVersion int           `json:"schemaVersion,omitempty"`
	}{Sections: m.Sections, SourceRuntime: m.SourceRuntime}
	if m.LastSync != "" {
		reply.SchemaVersion = memorySchema
	}
	if note := m.Sections.LongTerm; note != nil {
		reply.Content = note.Content
	}
	return reply, err
}

type memoryPut struct {
	Content  *string                    `json:"content"`
	Sections map[string]json.RawMessage `json:"sections"`
}

// putMemory is the older route, in which content stands for the long-term section.
func putMemory(r *request, body memoryPut) (any, error) {
	if body.Content == nil && body.Sections == nil {
		return nil, core.Invalid("content", "or sections is required")
	}
	if body.Sections == nil {
		body.Sections = make(map[string]json.RawMessage)
	}
	if body.Content != nil && body.Sections["long_term"] == nil {
		note, err := json.Marshal(core.Note{Content: *body.Content})
		if err != nil {
			return nil, err
		}
		body.Sections["long_term"] = note
	}
	_, err := r.hub.SyncMemory(r.Context(), r.caller, core.Sync{Mode: "patch", Sections: body.Sections})
	return okay{true}, err
}

func syncMemory(r *request, body core.Sync) (any, error) {
	done, err := r.hub.SyncMemory(r.Context(), r.caller, body)
	return struct {
		okay
		SchemaVersion int `json:"schemaVersion"`
		core.Synced
	}{okay{true}, memorySchema, done}, err
}
