package event

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/usher/usher/internal/sys/dirs"
)

const (
	logVersion = 1
	maxLogSize = 4 << 20 // of each of two files
	maxMessage = 2000
)

type logLine struct {
	Version int `json:"version"`
	Event
}

func logPath(d dirs.Dirs) string { return filepath.Join(d.Live(), "log.jsonl") }

// appendLog records an event. A full disk must not stop a confined command,
// so a failure loses only the line.
func appendLog(d dirs.Dirs, event Event) {
	event.Message = event.Message[:min(len(event.Message), maxMessage)]
	line, err := json.Marshal(logLine{logVersion, event})
	if err != nil {
		return
	}
	path := logPath(d)
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return
	}
	defer f.Close()
	_, _ = f.Write(append(line, '\n'))
	if info, err := f.Stat(); err == nil && info.Size() > maxLogSize {
		if now, err := os.Stat(path); err == nil && os.SameFile(info, now) { // else another usher was first
			_ = os.Rename(path, path+".1")
		}
	}
}
