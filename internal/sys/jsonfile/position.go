package jsonfile

import (
	"strconv"
	"unicode/utf8"
)

// A Position is a place in a file. Lines and columns start at 1, and a column
// counts characters.
type Position struct {
	File         string
	Line, Column int
}

func (p Position) String() string {
	return p.File + ":" + strconv.Itoa(p.Line) + ":" + strconv.Itoa(p.Column)
}

// An Error is a mistake at a known place in a file.
type Error struct {
	Pos     Position
	Message string
}

func (e *Error) Error() string { return e.Pos.String() + ": " + e.Message }

// A cursor turns rising offsets into positions, in one pass over the text.
type cursor struct {
	text   []byte
	offset int
	pos    Position
}

func newCursor(name string, text []byte) *cursor {
	return &cursor{text: text, pos: Position{name, 1, 1}}
}

func (c *cursor) at(offset int) Position {
	for ; c.offset < min(offset, len(c.text)); c.offset++ {
		if b := c.text[c.offset]; b == '\n' {
			c.pos.Line, c.pos.Column = c.pos.Line+1, 1
		} else if utf8.RuneStart(b) {
			c.pos.Column++
		}
	}
	return c.pos
}
