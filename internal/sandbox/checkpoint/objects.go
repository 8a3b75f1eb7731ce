package checkpoint

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// objects stores each content once, as a plain file that is named by its hash.
// An object appears whole or not at all, and is checked whenever it is read.
type objects struct {
	dir  string
	used atomic.Int64 // bytes on the disk
}

// onDisk is about what a file of that size takes.
func onDisk(size int64) int64 { return (size + 4095) &^ 4095 }

func (o *objects) path(h hash) string {
	name := h.String()
	return o.dir + "/" + name[:2] + "/" + name[2:]
}

// has goes by the size too, as a power cut can leave an empty file.
func (o *objects) has(h hash, size int64) bool {
	var st unix.Stat_t
	return unix.Lstat(o.path(h), &st) == nil && st.Size == size
}

func draftName() string { return "draft-" + strconv.FormatUint(rand.Uint64(), 36) }

// put stores data, whose hash is h. It uses no os.File, which would cost
// several more system calls for each of a workspace's files.
func (o *objects) put(h hash, data []byte) error {
	path := o.path(h)
	dir := path[:len(o.dir)+3]
	draft := dir + "/" + draftName() // a rename within one directory takes no global lock
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
	fd, err := unix.Open(draft, flags, 0o600)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o700); err == nil {
			fd, err = unix.Open(draft, flags, 0o600)
		}
	}
	if err != nil {
		return o.failure(err)
	}
	for rest, n := data, 0; len(rest) > 0 && err == nil; rest = rest[max(n, 0):] {
		n, err = unix.Write(fd, rest)
	}
	if err = errors.Join(err, unix.Close(fd)); err == nil {
		err = unix.Rename(draft, path)
	}
	if err != nil {
		os.Remove(draft)
		return o.failure(err)
	}
	o.used.Add(onDisk(int64(len(data))))
	return nil
}

func (o *objects) failure(err error) error { return fmt.Errorf("write in %s: %w", o.dir, err) }

// add stores data unless it is there.
func (o *objects) add(data []byte) (hash, error) {
	h := hash(sha256.Sum256(data))
	if o.has(h, int64(len(data))) {
		return h, nil
	}
	return h, o.put(h, data)
}

// addFile stores a large file. The copy is what gets hashed, so the object
// matches its name whatever happens to the file meanwhile. The copy shares the
// file's blocks where the file system can do that.
func (o *objects) addFile(from *os.File, size int64) (h hash, err error) {
	if err := os.MkdirAll(o.dir, 0o700); err != nil {
		return h, o.failure(err)
	}
	name := o.dir + "/" + draftName()
	defer os.Remove(name)
	draft, err := cloneFile(from, name, size)
	if err != nil {
		return h, o.failure(err)
	}
	defer draft.Close()
	sum := sha256.New()
	if size, err = copyBuffered(sum, io.NewSectionReader(draft, 0, size)); err != nil {
		return h, o.failure(err)
	}
	if h = hash(sum.Sum(nil)); o.has(h, size) {
		return h, nil
	}
	path := o.path(h)
	if err := errors.Join(draft.Truncate(size), os.MkdirAll(path[:len(o.dir)+3], 0o700)); err != nil {
		return h, o.failure(err)
	}
	if err := os.Rename(name, path); err != nil {
		return h, o.failure(err)
	}
	o.used.Add(onDisk(size))
	return h, nil
}

// copyFile is cloneFile for a file system that shares no blocks.
func copyFile(from, to *os.File, size int64) (*os.File, error) {
	_, err := from.Seek(0, io.SeekStart)
	if err == nil {
		_, err = io.Copy(to, io.LimitReader(from, size))
	}
	if err != nil {
		to.Close()
		return nil, err
	}
	return to, nil
}

// smallFile is the size up to which a file is read in one piece.
const smallFile = 256 << 10

var buffers = sync.Pool{New: func() any { return new([smallFile]byte) }}

func copyBuffered(to io.Writer, from io.Reader) (int64, error) {
	buffer := buffers.Get().(*[smallFile]byte)
	defer buffers.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buffer[:])
}

func (o *objects) damaged(h hash, cause error) error {
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing: the checkpoint was just pruned, or its store is damaged; try again, or another checkpoint", o.path(h))
	} else if cause == nil {
		return fmt.Errorf("%s is damaged; try another checkpoint, or remove them all with `usher clean --checkpoints .`", o.path(h))
	}
	return cause
}

func (o *objects) read(h hash) ([]byte, error) {
	data, err := os.ReadFile(o.path(h))
	if err != nil || sha256.Sum256(data) != h {
		return nil, o.damaged(h, err)
	}
	return data, nil
}

// copy writes an object to w. If it is damaged, the error comes after that.
func (o *objects) copy(w io.Writer, h hash) error {
	f, err := os.Open(o.path(h))
	if err != nil {
		return o.damaged(h, err)
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := copyBuffered(io.MultiWriter(w, sum), f); err != nil || hash(sum.Sum(nil)) != h {
		return o.damaged(h, err)
	}
	return nil
}

// children returns what is in a directory, and nothing for any other entry.
func (o *objects) children(e entry) (listing, error) {
	if e.kind != directory {
		return nil, nil
	}
	data, err := o.read(e.hash)
	if err != nil {
		return nil, err
	}
	return decodeListing(data)
}

// top returns the entry of a root, which may be nil.
func (o *objects) top(r *root) (entry, error) {
	if r == nil {
		return entry{}, nil
	}
	l, err := o.children(entry{kind: directory, hash: r.Tree})
	if err != nil || len(l) == 0 {
		return entry{}, err
	}
	return l[0], nil
}
