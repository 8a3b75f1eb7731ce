package environment

import (
	"strconv"
	"strings"

	"github.com/usher/usher/internal/sys/jsonfile"
)

// A Problem is one thing wrong with a declaration.
type Problem struct {
	Pos     jsonfile.Position `json:"-"`     // its File is empty
	Field   string            `json:"field"` // such as mcp[0].url; empty for the whole
	Message string            `json:"message"`
}

// String returns the field and the message.
func (p Problem) String() string {
	if p.Field == "" {
		return p.Message
	}
	return p.Field + ": " + p.Message
}

// Problems is the error of Parse and ParseStored: all that is wrong, in the
// order of the file.
type Problems []Problem

func (ps Problems) Error() string { return ps.In("") }

// In returns a line for each problem, starting with its place in the named file.
func (ps Problems) In(file string) string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
		if file != "" && p.Pos.Line > 0 {
			p.Pos.File = file
			lines[i] = p.Pos.String() + ": " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// quote makes text from a declaration safe and short enough for one log line.
func quote(s string) string {
	const most = 200
	if len(s) > most {
		return strconv.Quote(s[:most]) + "..."
	}
	return strconv.Quote(s)
}

func quoteAll(list []string) string {
	const most = 10
	var quoted []string
	for _, s := range list[:min(len(list), most)] {
		quoted = append(quoted, quote(s))
	}
	if len(list) > most {
		quoted = append(quoted, "...")
	}
	return strings.Join(quoted, ", ")
}
