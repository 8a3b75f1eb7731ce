package checkpoint

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/printable"
)

// A reason says why something was not recorded. Its number is stored.
type reason uint8

const (
	rebuildable reason = iota + 1
	special
	huge
	sparse
	unreadable
	changing
	noRoom
	tooDeep
	tooMany
	mounted
	private
	tooWide
	separate // it is a root of its own
)

func (r reason) String() string {
	switch r {
	case rebuildable:
		return "ignored by git, and can be rebuilt"
	case special:
		return "a FIFO, socket or device"
	case huge:
		return fmt.Sprintf("larger than %d MiB", maxFileSize>>20)
	case sparse:
		return "a large sparse file"
	case unreadable:
		return "not readable"
	case changing:
		return "changed while it was read"
	case noRoom:
		return "no room in the store or on its disk"
	case tooDeep:
		return "nested too deeply"
	case tooMany:
		return "too many files"
	case mounted:
		return "another file system"
	case private:
		return "credentials, or usher's own files"
	default:
		return "an added directory that is too large to record"
	}
}

// An Omission is a path that was passed over.
type Omission struct {
	Path   string `json:"path"` // relative, if it is in the workspace; "" stands for More
	Reason string `json:"reason"`
	More   int    `json:"more,omitempty"` // how many the list had no room to name
}

// Omissions are bounded: past maxOmissions for one reason they are only counted.
type Omissions []Omission

const maxOmissions = 200

// An omitter collects Omissions.
type omitter struct {
	named  Omissions
	counts map[string]int
}

func (o *omitter) add(path, why string) {
	if o.counts == nil {
		o.counts = make(map[string]int)
	}
	if o.counts[why]++; o.counts[why] <= maxOmissions {
		o.named = append(o.named, Omission{Path: path, Reason: why})
	}
}

func (o *omitter) list() Omissions {
	all := append(Omissions{}, o.named...)
	for why, count := range o.counts {
		if count > maxOmissions {
			all = append(all, Omission{Reason: why, More: count - maxOmissions})
		}
	}
	slices.SortFunc(all, func(a, b Omission) int { return strings.Compare(a.Reason+"\x00"+a.Path, b.Reason+"\x00"+b.Path) })
	return all
}

// String returns a line for each reason. Directories that can be rebuilt are
// given once for each name, as a project may have hundreds of __pycache__.
func (all Omissions) String() string {
	var text strings.Builder
	for len(all) > 0 {
		why, more := all[0].Reason, 0
		var names []string
		counts := make(map[string]int)
		for ; len(all) > 0 && all[0].Reason == why; all = all[1:] {
			if more += all[0].More; all[0].More > 0 {
				continue
			}
			name := all[0].Path
			if why == rebuildable.String() {
				name = filepath.Base(name)
			}
			if counts[name]++; counts[name] == 1 {
				names = append(names, all[0].Path)
			}
		}
		for i, path := range names {
			names[i] = printable.Quote(path)
			if n := counts[filepath.Base(path)]; why == rebuildable.String() && n > 1 {
				names[i] += fmt.Sprintf(" and %d more of that name", n-1)
			}
		}
		if more > 0 {
			names = append(names, fmt.Sprintf("and %d more", more))
		}
		fmt.Fprintf(&text, "  %s (%s)\n", strings.Join(names, ", "), why)
	}
	return text.String()
}
