// Package mountinfo reads Linux's table of mounts.
package mountinfo

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// An Entry is one mount.
type Entry struct {
	ID, Parent uint64
	Device     string // major:minor
	Root       string // the directory of its file system that it shows
	Path       string
	ReadOnly   bool
	Type       string
	Options    []string // of the file system
}

// Read returns the mounts of this process, oldest first.
func Read() ([]Entry, error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	return Parse(string(text)), err
}

// Parse reads the format of /proc/self/mountinfo.
func Parse(text string) []Entry {
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`).Replace
	var table []Entry
	for line := range strings.SplitSeq(text, "\n") {
		// id parent device root path options [tags...] - type source options
		fields := strings.Split(line, " ")
		dash := slices.Index(fields, "-")
		if dash < 6 || len(fields) < dash+4 {
			continue
		}
		id, _ := strconv.ParseUint(fields[0], 10, 64)
		parent, _ := strconv.ParseUint(fields[1], 10, 64)
		table = append(table, Entry{
			ID: id, Parent: parent,
			Device: fields[2], Root: unescape(fields[3]), Path: unescape(fields[4]), ReadOnly: strings.HasPrefix(fields[5], "ro"),
			Type: fields[dash+1], Options: strings.Split(fields[dash+3], ","),
		})
	}
	return table
}
