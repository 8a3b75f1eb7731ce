package filetool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

type writeArgs struct{ Content []byte }

func (a writeArgs) run(path string) error {
	file, err := openRegular(path, os.O_WRONLY|os.O_CREATE)
	if errors.Is(err, fs.ErrNotExist) {
		parent, _ := filepath.Split(path)
		if err = os.MkdirAll(parent, 0o777); err == nil {
			file, err = openRegular(path, os.O_WRONLY|os.O_CREATE)
		}
	}
	if err != nil {
		return err
	}
	return errors.Join(overwrite(file, a.Content), file.Close())
}

// overwrite works in place, which keeps the mode and links, and is the only
// way when just this file was granted. What the file grows by is written
// first, so a full disk leaves the old content.
func overwrite(file *os.File, content []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	shared := min(info.Size(), int64(len(content)))
	if _, err := file.WriteAt(content[shared:], shared); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	if _, err := file.WriteAt(content[:shared], 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(content)))
}

// EditArgs are the arguments of the Edit tool.
type EditArgs struct {
	FilePath   string `json:"file_path" jsonschema:"The file: absolute, or relative to the workspace"`
	OldString  string `json:"old_string" jsonschema:"The exact text to replace"`
	NewString  string `json:"new_string" jsonschema:"The text to put in its place"`
	ReplaceAll bool   `json:"replace_all,omitempty" jsonschema:"Replace every occurrence, instead of requiring exactly one"`
}

func (a EditArgs) run(path string) ([]byte, error) {
	file, err := openRegular(path, os.O_RDWR)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := readUpTo(file, maxFile)
	if err != nil {
		return nil, err
	}
	content, count, err := a.apply(content)
	if err != nil {
		return nil, err
	}
	if err := overwrite(file, content); err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, "Edited %s: %d replaced\n", path, count), file.Close()
}

func (a EditArgs) apply(content []byte) ([]byte, int, error) {
	from, to := a.OldString, a.NewString
	// Read shows no carriage returns, so a model does not send any.
	if ends := bytes.Count(content, []byte("\n")); ends > 0 && ends == bytes.Count(content, []byte("\r\n")) {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		from, to = crlf.Replace(from), crlf.Replace(to)
	}
	count := bytes.Count(content, []byte(from))
	switch {
	case from == "":
		return nil, 0, errors.New("old_string is empty; use Write to replace a whole file")
	case from == to:
		return nil, 0, errors.New("old_string and new_string are the same")
	case count == 0:
		return nil, 0, errors.New("old_string is not in the file; read it again and copy the text exactly")
	case count > 1 && !a.ReplaceAll:
		return nil, 0, fmt.Errorf("old_string occurs %d times; include more of the text around it, or set replace_all", count)
	case len(content)+count*(len(to)-len(from)) > maxFile:
		return nil, 0, fmt.Errorf("with that change %w", sizeError(maxFile))
	}
	return bytes.ReplaceAll(content, []byte(from), []byte(to)), count, nil
}
