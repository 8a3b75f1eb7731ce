package git

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"slices"
)

// An Index is git's list of tracked files, in versions 2 to 4 of the format in
// gitformat-index(5). usher cannot ask git: a sandbox has written the repository.
type Index struct {
	Entries []IndexEntry

	version    uint32
	newHash    func() hash.Hash
	extensions []byte
}

// An IndexEntry is one tracked file.
type IndexEntry struct {
	Path string
	// Stat is what git knows an unchanged file by: the seconds and nanoseconds of
	// its change and of its modification, its device, inode, mode, owner, group and size.
	Stat [10]uint32
	Blob []byte
	// Skip is the skip-worktree bit, with which git does not look at the file.
	Skip bool

	flags, extended uint16
	name            []byte // as it is stored
}

// Places in IndexEntry.Stat.
const (
	statModified = 2
	StatMode     = 6
	statSize     = 9
)

const (
	flagExtended = 0x4000
	flagSkip     = 0x4000 // among the extended ones
)

var errIndex = errors.New("git's index is damaged, or of an unknown version")

// ParseIndex reads an index. The config's text says which hash it uses.
func ParseIndex(data []byte, config string) (*Index, error) {
	x, order := &Index{newHash: sha1.New}, binary.BigEndian
	if slices.Contains(values(config)["extensions.objectformat"], "sha256") {
		x.newHash = sha256.New
	}
	size := x.newHash().Size()
	if len(data) < 12+size || string(data[:4]) != "DIRC" {
		return nil, errIndex
	}
	if x.version = order.Uint32(data[4:]); x.version < 2 || x.version > 4 {
		return nil, errIndex
	}
	rest, previous, total := data[12:len(data)-size], "", 0
	for range order.Uint32(data[8:]) {
		at := 40 + size + 2
		if len(rest) < at+2 {
			return nil, errIndex
		}
		e := IndexEntry{Blob: rest[40 : 40+size], flags: order.Uint16(rest[at-2:])}
		for i := range e.Stat {
			e.Stat[i] = order.Uint32(rest[4*i:])
		}
		if e.flags&flagExtended != 0 {
			e.extended, at = order.Uint16(rest[at:]), at+2
			e.Skip = e.extended&flagSkip != 0
		}
		from, kept := at, 0
		if x.version == 4 { // the name begins as the one before does
			dropped := -1
			for more := true; more && at < len(rest) && dropped < len(previous); at++ {
				dropped, more = (dropped+1)<<7|int(rest[at]&0x7f), rest[at] >= 0x80
			}
			kept = len(previous) - dropped
		}
		length := bytes.IndexByte(rest[at:], 0)
		if total += kept; length < 0 || kept < 0 || total > 1<<30 {
			return nil, errIndex
		}
		e.Path, e.name, at = previous[:kept]+string(rest[at:at+length]), rest[from:at+length], at+length+1
		if x.version < 4 {
			at = min(len(rest), (at+7)&^7)
		}
		x.Entries, previous, rest = append(x.Entries, e), e.Path, rest[at:]
	}
	x.extensions = rest
	return x, nil
}

// Holds reports whether an entry records exactly this content.
func (x *Index) Holds(e *IndexEntry, content []byte) bool {
	sum := x.newHash()
	fmt.Fprintf(sum, "blob %d\x00", len(content))
	sum.Write(content)
	return bytes.Equal(sum.Sum(nil), e.Blob)
}

// Encode returns the index as a file. If only stats have changed, its length is as before.
func (x *Index) Encode() []byte {
	order, version := binary.BigEndian, x.version
	out, moved := make([]byte, 12), false
	for _, e := range x.Entries {
		from, flags, extended := len(out), e.flags&^flagExtended, e.extended&^flagSkip
		for _, n := range e.Stat {
			out = order.AppendUint32(out, n)
		}
		if e.Skip {
			extended |= flagSkip
		}
		moved = moved || extended != e.extended
		if out = append(out, e.Blob...); extended == 0 {
			out = order.AppendUint16(out, flags)
		} else {
			out, version = order.AppendUint16(order.AppendUint16(out, flags|flagExtended), extended), max(version, 3)
		}
		for out = append(append(out, e.name...), 0); version < 4 && (len(out)-from)%8 != 0; {
			out = append(out, 0)
		}
	}
	order.AppendUint32(order.AppendUint32(append(out[:0], "DIRC"...), version), uint32(len(x.Entries)))
	for rest := x.extensions; len(rest) >= 8; {
		size := min(len(rest), 8+int(order.Uint32(rest[4:])))
		if name := string(rest[:4]); !moved || name != "EOIE" && name != "IEOT" { // these hold the entries' offsets
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	sum := x.newHash()
	sum.Write(out)
	return sum.Sum(out)
}
