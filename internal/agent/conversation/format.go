// Package conversation moves an agent's stored conversations across the wall.
// Those from outside are copied in whole. One from inside may be forged, so it
// comes out only as its messages, written anew, after the user has read them.
package conversation

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/atomicfile"
)

// A Format is how one agent stores conversations: a file of JSON lines for
// each, whose name ends with its id.
type Format struct {
	// Dir returns where a workspace's are, in the agent's directory.
	Dir func(workspace string) string
	// Resume is the command that resumes one, less its id.
	Resume []string

	depth       int      // of the directories below Dir
	resumeWords []string // arguments that pick an earlier conversation
	// rewrite returns the lines of a copy that holds messages alone.
	rewrite func(lines [][]byte, c *Copy) error
}

// Resumes reports whether a command line asks for an earlier conversation.
func (f *Format) Resumes(args []string) bool {
	return slices.ContainsFunc(args, func(arg string) bool {
		word, _, _ := strings.Cut(arg, "=")
		return slices.Contains(f.resumeWords, word)
	})
}

// A File is one stored conversation.
type File struct {
	ID       string
	Modified time.Time

	name string // below the directory that was listed
	size int64
}

const (
	extension = ".jsonl"
	// maxListed bounds the names that are read in one directory tree.
	maxListed = 100_000
)

// list returns the conversations in a directory, newest first. It follows no link.
func (f *Format) list(root *os.Root) []File {
	var files []File
	left := maxListed
	var walk func(dir string, depth int)
	walk = func(dir string, depth int) {
		opened, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
		if err != nil || left <= 0 {
			return
		}
		defer opened.Close()
		entries, _ := opened.Readdir(left) // what cannot be read cannot be resumed
		left -= len(entries)
		for _, info := range entries {
			stem, stored := strings.CutSuffix(info.Name(), extension)
			id := stem[max(0, len(stem)-len(blankID)):]
			if info.IsDir() && depth > 0 {
				walk(path.Join(dir, info.Name()), depth-1)
			} else if stored && info.Mode().IsRegular() && IsID(id) {
				files = append(files, File{ID: id, Modified: info.ModTime(), name: path.Join(dir, info.Name()), size: info.Size()})
			}
		}
	}
	walk(".", f.depth)
	slices.SortFunc(files, func(a, b File) int { return b.Modified.Compare(a.Modified) })
	return files
}

// List returns a workspace's conversations in an agent's directory, newest first.
func (f *Format) List(agentDir *os.Root, workspace string) []File {
	root, err := agentDir.OpenRoot(f.Dir(workspace) + "/.") // the dot refuses a pipe
	if err != nil {
		return nil
	}
	defer root.Close()
	return f.list(root)
}

const blankID = "00000000-0000-0000-0000-000000000000"

// IsID admits UUIDs only: the agents read other ids as paths or searches.
func IsID(id string) bool {
	return blankID == strings.Map(func(r rune) rune {
		if strings.ContainsRune("0123456789abcdef", r) {
			return '0'
		}
		return r
	}, id)
}

func newID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// maxSize bounds a conversation that is held in memory.
const maxSize = 256 << 20

func read(root *os.Root, name string) ([]byte, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxSize {
		return nil, fmt.Errorf("%s is not a file of at most 256 MiB", name)
	}
	text := make([]byte, info.Size())
	_, err = io.ReadFull(f, text)
	return text, err
}

// write makes a file in one step, with a conversation's own time.
func write(root *os.Root, name string, text []byte, modified time.Time) error {
	if err := root.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	if err := atomicfile.WriteIn(root, name, text, atomicfile.Options{}); err != nil {
		return err
	}
	return root.Chtimes(name, modified, modified)
}
