package conversation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy/survey"
)

// maxImported bounds the bytes that one launch copies in, newest first.
const maxImported = 1 << 30

// An Import copies one workspace's conversations into a sandbox.
type Import struct {
	*Format
	Workspace string
	From      string   // the directory outside; it may hold other projects' too
	To        *os.Root // the agent's directory inside
	// Wanted ids come whatever their age.
	Wanted []string
}

// Run copies those that are new or have gone on outside. A conversation that
// went on inside as well is kept there under a new id.
func (im Import) Run(ctx context.Context) error {
	outside, err := os.OpenRoot(im.From + "/.")
	if survey.Missing(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer outside.Close()
	inside := make(map[string]File)
	for _, file := range im.List(im.To, im.Workspace) {
		inside[file.ID] = file
	}
	var copied int64
	for _, file := range im.list(outside) {
		if ctx.Err() != nil {
			break
		}
		old, known := inside[file.ID]
		if known && !file.Modified.After(old.Modified) || copied > maxImported && !slices.Contains(im.Wanted, file.ID) {
			continue
		}
		if workspaceOf(outside, file.name) == im.Workspace {
			copied += file.size
			err = errors.Join(err, im.copyIn(outside, file, old))
		}
	}
	return err
}

func (im Import) copyIn(outside *os.Root, file, old File) error {
	text, err := read(outside, file.name)
	if err != nil {
		return err
	}
	name := path.Join(im.Dir(im.Workspace), cmp.Or(old.name, file.name))
	if old.ID != "" {
		own, err := read(im.To, name)
		if id := newID(); err == nil && !bytes.HasPrefix(text, own) {
			err = write(im.To, strings.Replace(name, old.ID, id, 1), bytes.ReplaceAll(own, []byte(old.ID), []byte(id)), old.Modified)
		}
		if err != nil {
			return err
		}
	}
	return write(im.To, name, text, file.Modified)
}

// workspaceOf returns the directory in which a conversation began. Its file's
// place does not tell: two projects' names can be shortened alike.
func workspaceOf(root *os.Root, name string) string {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer f.Close()
	for lines := json.NewDecoder(io.LimitReader(f, 16<<20)); ; {
		var line struct {
			Cwd     string
			Payload struct{ Cwd string }
		}
		err := lines.Decode(&line)
		if dir := cmp.Or(line.Cwd, line.Payload.Cwd); dir != "" || err != nil && !errors.As(err, new(*json.UnmarshalTypeError)) {
			return dir
		}
	}
}
