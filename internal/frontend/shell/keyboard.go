package shell

import (
	"bytes"
	"io"
	"strings"
	"time"
)

const (
	ctrlC  = 0x03
	ctrlD  = 0x04
	ctrlE  = 0x05
	bell   = 0x07
	escape = 0x1b
)

// An input is one read from the user's terminal.
type input struct {
	raw   []byte // for a running command
	typed []byte // for the prompt
}

// replyGap is the pause that ends a reply which is never closed, such as the
// one that Alt-] seems to begin.
const replyGap = 500 * time.Millisecond

// readKeyboard sends what it reads, and closes the channel at the end.
func readKeyboard(from io.Reader, inputs chan<- input) {
	defer close(inputs)
	var filter replyFilter
	for buf := make([]byte, 4096); ; {
		asked := time.Now()
		n, err := from.Read(buf)
		if time.Since(asked) > replyGap {
			filter = replyFilter{}
		}
		if n > 0 {
			inputs <- input{bytes.Clone(buf[:n]), filter.typed(buf[:n])}
		}
		if err != nil {
			return
		}
	}
}

// A replyFilter drops the control strings in which a terminal answers
// queries. A program can choose their text, for instance by setting the
// window's title and asking for it, so they must never count as typing.
type replyFilter struct{ escaped, inString bool }

func (f *replyFilter) typed(raw []byte) []byte {
	var kept []byte
	for _, b := range raw {
		escaped := f.escaped
		f.escaped = b == escape
		switch {
		case f.inString:
			f.inString = b != bell && (!escaped || b != '\\')
		case escaped && strings.IndexByte("]P_^X", b) >= 0:
			f.inString = true
		case b == escape:
		case escaped:
			kept = append(kept, escape, b)
		default:
			kept = append(kept, b)
		}
	}
	return kept
}

// typeAhead returns the whole lines, and the last partial one, that the user
// typed during a command and that it left unread. The sandbox's terminal only
// says how much that is: the text is always the user's own.
func typeAhead(typed, unread []byte) []byte {
	// A terminal in line mode stores Enter and Ctrl-D so.
	stored := strings.NewReplacer("\r", "\n", string(rune(ctrlD)), "\x00")
	before, fits := strings.CutSuffix(stored.Replace(string(typed)), stored.Replace(string(unread)))
	if !fits || before != "" && strings.IndexByte("\n\x00\x03\x1a", before[len(before)-1]) < 0 {
		return nil
	}
	return typed[len(before):]
}
