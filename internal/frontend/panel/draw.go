package panel

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/text/width"

	"github.com/usher/usher/internal/sys/printable"
)

const (
	bold    = "1"
	faint   = "2"
	inverse = "7"
)

func styled(style string, lines ...string) []string {
	for i, line := range lines {
		if os.Getenv("NO_COLOR") == "" || style == inverse {
			lines[i] = "\x1b[" + style + "m" + line + "\x1b[0m"
		}
	}
	return lines
}

// wrap cuts a text into lines that fit. None is dropped, so a long path shows whole.
func wrap(text, indent string, columns int) (lines []string) {
	for paragraph := range strings.SplitSeq(strings.ReplaceAll(printable.Text(text), "\t", "  "), "\n") {
		line := indent
		for _, r := range paragraph {
			if cells(line+string(r)) >= columns && len(line) > len(indent) {
				cut := strings.LastIndexByte(line, ' ') + 1
				if cut <= len(indent) || cells(line[cut:]) > columns/2 {
					cut = len(line)
				}
				lines = append(lines, line[:cut])
				line = strings.Repeat(" ", len(indent)) + line[cut:]
			}
			line += string(r)
		}
		lines = append(lines, line)
	}
	return lines
}

func cells(text string) (n int) {
	for _, r := range text {
		n++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}

func (s *session) draw() {
	at := s.size()
	keys := "/ command   Esc back"
	switch {
	case s.line != "":
		keys = "Tab complete   Enter run   Esc clear"
	case s.place() >= 0:
		keys = "o once   a always   d deny   ↑↓ select   " + keys
	case len(s.items) > 0:
		keys = "↑↓ select   " + keys
	}
	top := append(styled(bold, wrap("usher: sandbox "+s.sb.Name()+" in "+printable.Quote(s.sb.Workspace()), "", at.columns)...), "")
	bottom := append(append([]string{""}, styled(faint, wrap(keys, "", at.columns)...)...), wrap(s.line, "> ", at.columns)...)
	room := max(1, at.rows-len(top)-len(bottom))
	var reply []string
	if s.reply != "" {
		reply = append([]string{""}, wrap(s.reply, "", at.columns)...)
	}
	items := s.itemLines(at.columns, max(room-len(reply), (room+1)/2))
	room = max(0, room-len(items))
	s.scroll = max(0, min(s.scroll, len(reply)-room))
	if reply = reply[s.scroll:]; len(reply) > room && room > 0 {
		reply = append(reply[:room-1], styled(faint, fmt.Sprintf("%d more lines: Page Down", len(reply)-room+1))...)
	}
	lines := append(append(append(top, items...), reply[:min(len(reply), room)]...), bottom...)
	frame := "\x1b[H" + strings.Join(lines, "\x1b[K\r\n") + "\x1b[J"
	if whole := fmt.Sprint(at) + frame; whole != s.shown {
		s.shown = whole
		s.print(frame)
	}
}

// itemLines returns the selected item in full, and as many around it as fit.
func (s *session) itemLines(columns, room int) []string {
	if len(s.items) == 0 {
		return wrap("No request is waiting. /add-dir DIR grants a directory, and /help lists more.", "", columns)
	}
	render := func(i int) []string {
		it := s.items[i]
		title := wrap(it.title, "  ", columns)
		if it.id == s.selected {
			title = styled(inverse, wrap(it.title, "> ", columns)...)
		}
		if it.why == "" {
			return title
		}
		return append(title, styled(faint, wrap(it.why, "    ", columns)...)...)
	}
	first := max(s.place(), 0)
	lines, last := render(first), first
	for ; first > 0 && len(lines)+len(render(first-1)) < room; first-- {
		lines = append(render(first-1), lines...)
	}
	for ; last+1 < len(s.items) && len(lines)+len(render(last+1)) < room; last++ {
		lines = append(lines, render(last+1)...)
	}
	if hidden := len(s.items) - (last - first + 1); hidden > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", hidden))
	}
	return lines
}
