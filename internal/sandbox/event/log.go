package event

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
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

// ReadLog returns the recorded events, oldest first, of one sandbox or of all.
func ReadLog(d dirs.Dirs, name string) ([]Event, error) {
	var found []Event
	for _, path := range []string{logPath(d) + ".1", logPath(d)} {
		f, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		defer f.Close()
		lines := bufio.NewScanner(f)
		lines.Buffer(nil, maxLogSize)
		for lines.Scan() {
			var line logLine
			if json.Unmarshal(lines.Bytes(), &line) != nil {
				continue // torn by a full disk
			}
			if line.Version > logVersion {
				return nil, fmt.Errorf("%s was written by a newer usher; upgrade to read it", path)
			}
			if name == "" || line.Sandbox == name {
				found = append(found, line.Event)
			}
		}
		if err := lines.Err(); err != nil {
			return nil, fmt.Errorf("read %s: %w", path, err)
		}
	}
	return found, nil
}
