package checkpoint

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"net/url"
	"slices"
	"strings"
)

// A hash names an object by its content.
type hash [sha256.Size]byte

func (h hash) String() string { return hex.EncodeToString(h[:]) }

func (h hash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

func (h *hash) UnmarshalText(text []byte) error {
	if len(text) != 2*len(h) {
		return errors.New("a hash has the wrong length")
	}
	_, err := hex.Decode(h[:], text)
	return err
}

// A storedPath is escaped in JSON, which would mangle one that is not UTF-8.
type storedPath string

func (p storedPath) MarshalText() ([]byte, error) {
	return []byte((&url.URL{Path: string(p)}).EscapedPath()), nil
}

func (p *storedPath) UnmarshalText(text []byte) error {
	path, err := url.PathUnescape(string(text))
	*p = storedPath(path)
	return err
}

type entryKind uint8

const (
	absent entryKind = iota
	regular
	directory
	symlink
	skipped
)

// An entry is one name in a directory's listing.
type entry struct {
	name     string
	kind     entryKind
	why      reason // it was skipped
	mode     uint32 // the permission bits
	uid, gid uint32
	size     int64
	stamp    stamp
	hash     hash   // of a file's content, or a directory's listing
	target   string // of a link
}

// A stamp, with the size, tells that a file need not be read again. No program
// can set the time of the last change. The zero stamp matches nothing.
type stamp struct {
	inode             uint64
	modified, changed int64
}

// same reports whether an undo has nothing to do at the entry itself.
func (e entry) same(other entry) bool {
	return e.kind == other.kind && (e.kind == skipped ||
		e.mode == other.mode && e.target == other.target && (e.kind != regular || e.hash == other.hash))
}

// A listing is a directory's entries, sorted by name.
type listing []entry

func (l listing) find(name string) entry {
	if i, found := slices.BinarySearchFunc(l, name, func(e entry, name string) int { return strings.Compare(e.name, name) }); found {
		return l[i]
	}
	return entry{}
}

// encode writes each entry as ten varints, the last two of which are the
// lengths of the name and the target that follow. Then comes the hash, if the
// kind has one.
func (l listing) encode() []byte {
	out := make([]byte, 0, 96*len(l))
	for _, e := range l {
		for _, n := range [...]uint64{
			uint64(e.kind) | uint64(e.why)<<3, uint64(e.mode), uint64(e.uid), uint64(e.gid), uint64(e.size),
			e.stamp.inode, uint64(e.stamp.modified), uint64(e.stamp.changed), uint64(len(e.name)), uint64(len(e.target)),
		} {
			out = binary.AppendUvarint(out, n)
		}
		out = append(append(out, e.name...), e.target...)
		if e.kind == regular || e.kind == directory {
			out = append(out, e.hash[:]...)
		}
	}
	return out
}

var errMalformed = errors.New("a directory's listing is malformed")

func decodeListing(data []byte) (listing, error) {
	l, text := make(listing, 0, len(data)/64), string(data) // one allocation for all names
	for at := 0; at < len(data); {
		var n [10]uint64
		for i := range n {
			value, size := binary.Uvarint(data[at:])
			if size <= 0 {
				return nil, errMalformed
			}
			n[i], at = value, at+size
		}
		e := entry{
			kind: entryKind(n[0] & 7), why: reason(n[0] >> 3), mode: uint32(n[1]), uid: uint32(n[2]), gid: uint32(n[3]),
			size: int64(n[4]), stamp: stamp{n[5], int64(n[6]), int64(n[7])},
		}
		var hashSize uint64
		if e.kind == regular || e.kind == directory {
			hashSize = sha256.Size
		}
		if rest := uint64(len(data) - at); n[8] > rest || n[9] > rest || n[8]+n[9]+hashSize > rest {
			return nil, errMalformed
		}
		take := func(size uint64) string {
			at += int(size)
			return text[at-int(size) : at]
		}
		e.name, e.target = take(n[8]), take(n[9])
		copy(e.hash[:], take(hashSize))
		l = append(l, e)
	}
	return l, nil
}
