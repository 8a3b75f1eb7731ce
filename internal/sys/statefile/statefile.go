// Package statefile reads and writes the private JSON files of logins, seats
// and the daemon.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/usher/usher/internal/sys/atomicfile"
)

// maxSize leaves room for the largest environment, indented, and for the
// status of many seats.
const maxSize = 16 << 20

// Read decodes a file into each of the values. A missing file gives an error
// that is fs.ErrNotExist.
func Read(path string, values ...any) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxSize+1))
	if err != nil {
		return err
	}
	if len(data) > maxSize {
		return fmt.Errorf("%s is larger than the limit of %d MiB", path, maxSize>>20)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	for _, value := range values {
		if err := json.Unmarshal(data, value); err != nil {
			if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
				err = fmt.Errorf("line %d: %w", 1+bytes.Count(data[:syntax.Offset], []byte("\n")), err)
			}
			return Corrupt(path, err)
		}
	}
	return nil
}

// Corrupt returns the error for a file whose content is wrong.
func Corrupt(path string, cause error) error {
	return fmt.Errorf("%s is corrupt and was left as it is (%w); repair or remove it", path, cause)
}

// CheckVersion refuses a file of usher's own that this build cannot read.
func CheckVersion(path string, found, known int) error {
	switch {
	case found > known:
		return fmt.Errorf("%s has version %d and this usher reads only %d; upgrade usher", path, found, known)
	case found < 1:
		return Corrupt(path, errors.New("it has no version"))
	}
	return nil
}

// Write replaces a file atomically, with mode 0600, and waits for the disk.
func Write(path string, value any) error { return write(path, value, true) }

// WriteCache is Write for what may be lost in a power cut. It does not wait.
func WriteCache(path string, value any) error { return write(path, value, false) }

func write(path string, value any, durable bool) error {
	var data bytes.Buffer
	enc := json.NewEncoder(&data)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", "  ")
	if err := enc.Encode(value); err != nil {
		return err
	}
	if err := atomicfile.Write(path, data.Bytes(), atomicfile.Options{Sync: durable}); err != nil {
		return fmt.Errorf("save %s: %w", path, err)
	}
	return nil
}

// Names lists the JSON files in a directory, without their endings.
func Names(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && !strings.HasPrefix(name, ".") {
			names = append(names, name)
		}
	}
	return names, err
}
