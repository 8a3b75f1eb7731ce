package conversation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Copy is a conversation from inside, ready to be written outside.
type Copy struct {
	// ID differs from the original's if that is taken outside.
	ID string
	// Messages are all that the model would be sent again.
	Messages []Message

	workspace string
	name      string // below the directory outside
	modified  time.Time
	text      bytes.Buffer
}

// A Message is one part of a conversation, as the user is shown it.
type Message struct{ Role, Text string }

func (c *Copy) add(line json.RawMessage) {
	c.text.Write(line)
	c.text.WriteByte('\n')
}

func (c *Copy) show(role, text string) { c.Messages = append(c.Messages, Message{role, text}) }

// Prepare reads a conversation in an agent's directory inside. It is to go to
// the directory outside, where it will replace nothing.
func (f *Format) Prepare(inside *os.Root, file File, workspace, outside string) (*Copy, error) {
	text, err := read(inside, path.Join(f.Dir(workspace), file.name))
	if err != nil {
		return nil, err
	}
	c := &Copy{ID: file.ID, workspace: workspace, modified: file.Modified}
	if root, err := os.OpenRoot(outside); err == nil {
		defer root.Close()
		if slices.ContainsFunc(f.list(root), func(other File) bool { return other.ID == file.ID }) {
			c.ID = newID()
		}
	}
	if now := time.Now(); c.modified.After(now) { // or it would stay the newest for good
		c.modified = now
	}
	if err := f.rewrite(slices.Collect(bytes.Lines(text)), c); err != nil {
		return nil, err
	}
	if len(c.Messages) == 0 {
		return nil, fmt.Errorf("the conversation %s holds no message", file.ID)
	}
	return c, nil
}

// Save writes the copy into the directory outside, and returns its path.
func (c *Copy) Save(outside string) (string, error) {
	name := filepath.Join(outside, c.name)
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return "", err
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = c.text.WriteTo(f)
	if err = cmp.Or(err, f.Close(), os.Chtimes(name, c.modified, c.modified)); err != nil {
		return "", errors.Join(err, os.Remove(name))
	}
	return name, nil
}

// A link is a line's place in a conversation that can branch.
type link struct {
	id, parent string
	line       []byte
}

// lineage returns the lines that lead to the one with this id, oldest first.
func lineage(links []link, last string) (lines [][]byte) {
	byID := make(map[string]link, len(links))
	for _, l := range links {
		byID[l.id] = l
	}
	for l, ok := byID[last]; ok; l, ok = byID[l.parent] {
		delete(byID, l.id)
		lines = append(lines, l.line)
	}
	slices.Reverse(lines)
	return lines
}

// word returns a name or an id if it is too plain to carry a message, or "".
func word(text string) string {
	if len(text) > 128 || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return ""
	}
	return text
}
