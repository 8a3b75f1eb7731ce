package panel

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A screen follows a program's output, to know what the panel must switch off
// and later put back.
//
// A program on the main screen is easy: the panel borrows the alternate one.
// For a program that is there itself, what it has drawn is played again.
type screen struct {
	scanner
	modes     map[int]bool // those of plainModes that the program has changed
	keyboard  bool         // it has used kitty's keyboard protocol
	otherKeys string       // its last setting of xterm's modifyOtherKeys
	margins   string       // its last setting of the scrolling region
	style     []byte       // the sequences that make up the current colours

	alternate bool
	drawn     []byte // on the alternate screen, since that was last cleared
	lost      bool   // drawn has outgrown maxDrawn
}

const (
	maxDrawn = 1 << 20
	maxStyle = 1 << 10

	showCursor     = 25
	bracketedPaste = 2004
	synchronized   = 2026
)

// plainMode returns a private mode's value in a plain terminal, and whether
// that matters to the panel.
func plainMode(mode int) (on, matters bool) {
	switch mode {
	case 7, showCursor: // wrapping
		return true, true
	case 1, 6, 9, 69, 1000, 1002, 1003, 1004, bracketedPaste, synchronized: // arrow keys, margins, the mouse and focus
		return false, true
	}
	return false, false
}

func (s *screen) follow(output []byte) { s.scan(output, s.note) }

func (s *screen) note(t token) {
	private, params, final := t.csi()
	switch {
	case private == "?" && (final == 'h' || final == 'l'):
		for field := range strings.SplitSeq(params, ";") {
			mode, _ := strconv.Atoi(field)
			s.setMode(mode, final == 'h')
		}
	case final == 'u' && (private == ">" || private == "="):
		s.keyboard = true
	case final == 'm' && private == ">" && numberAt(params, 0, 0) == 4:
		s.otherKeys = string(t)
	case string(t) == "\x1bc":
		*s = screen{scanner: s.scanner}
	case private != "":
	case final == 'm':
		if numberAt(params, 0, 0) == 0 || len(s.style) > maxStyle {
			s.style = s.style[:0]
		}
		s.style = append(s.style, t...)
	case final == 'r' && !strings.Contains(params, "$"):
		s.margins = string(t)
	}
	if s.alternate && draws(t) {
		s.record(t)
	}
}

func (s *screen) setMode(mode int, on bool) {
	if _, matters := plainMode(mode); matters {
		if s.modes == nil {
			s.modes = make(map[int]bool)
		}
		s.modes[mode] = on
	} else if (mode == 1049 || mode == 1047 || mode == 47) && s.alternate != on {
		s.alternate, s.drawn, s.lost = on, slices.Clone(s.style), false
	}
	if s.alternate && (mode == 6 || mode == 7) { // these change where text goes
		s.record(token(modeSequence(mode, on)))
	}
}

// draws reports whether playing a token again changes only what is on the screen.
func draws(t token) bool {
	private, params, final := t.csi()
	switch {
	case t[0] != escape:
		return t[0] != bell && t[0] != 0x05 // which asks for an answer
	case final != 0:
		return private == "" && strings.IndexByte("@ABCDEFGHIJKLMPSTXZ`abdefhlmrsu", final) >= 0 && string(t) != "\x1b[3J" && !strings.ContainsAny(params, " $")
	case t.isString():
		return bytes.HasPrefix(t, []byte("\x1b]8;")) // a link
	default:
		return len(t) > 1 && strings.IndexByte("78DEM()", t[1]) >= 0
	}
}

func (s *screen) record(t token) {
	// After the cursor goes home and the screen is cleared, in either order, nothing earlier shows.
	for _, pair := range [][2]string{{"\x1b[H", "\x1b[2J"}, {"\x1b[2J", "\x1b[H"}, {"\x1b[H", "\x1b[J"}, {"\x1b[1;1H", "\x1b[2J"}} {
		if string(t) == pair[1] && bytes.HasSuffix(s.drawn, []byte(pair[0])) {
			s.drawn, s.lost = slices.Concat([]byte(s.margins), s.style, []byte(pair[0])), false
		}
	}
	if len(s.drawn) > maxDrawn {
		s.drawn, s.lost = nil, true
	}
	s.drawn = append(s.drawn, t...)
}

func modeSequence(mode int, on bool) string {
	if on {
		return fmt.Sprintf("\x1b[?%dh", mode)
	}
	return fmt.Sprintf("\x1b[?%dl", mode)
}

// changedModes returns the sequences that set each mode which is not plain.
func (s *screen) changedModes(toPlain bool) string {
	var text strings.Builder
	for _, mode := range slices.Sorted(maps.Keys(s.modes)) {
		if plain, _ := plainMode(mode); s.modes[mode] != plain {
			text.WriteString(modeSequence(mode, plain == toPlain))
		}
	}
	return text.String()
}

const (
	plainText   = "\x1b[0m\x1b(B\x0f" // no colours, and the usual characters
	clearScreen = "\x1b[r" + plainText + "\x1b[H\x1b[2J"
)

// takeOver returns what gives the panel an empty screen and plain keys.
func (s *screen) takeOver() string {
	text := ""
	if len(s.partial) > 0 {
		text = "\x18" // ends the sequence that the program is in the middle of
	}
	if !s.alternate {
		text += "\x1b[?1049h"
	}
	if s.keyboard {
		text += "\x1b[>0u"
	}
	if s.otherKeys != "" {
		text += "\x1b[>4;0m"
	}
	return text + s.changedModes(true) + modeSequence(bracketedPaste, true) + clearScreen
}

// handBack returns what undoes takeOver.
func (s *screen) handBack() string {
	text := modeSequence(bracketedPaste, false) + modeSequence(showCursor, true) + s.otherKeys
	if s.keyboard {
		text += "\x1b[<u"
	}
	if !s.alternate {
		// Margins and modes move the cursor, which leaving the alternate screen puts back.
		return text + s.changedModes(false) + s.margins + "\x1b[?1049l" + string(s.style) + string(s.partial)
	}
	return text + clearScreen + s.changedModes(false) + string(s.drawn) + string(s.partial)
}
