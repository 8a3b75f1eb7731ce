// Package panel is usher's own prompt over a program that has the terminal. One
// key pauses the program's screen and shows the requests and the slash commands.
//
// The program can write to the terminal, and so make it answer queries. Nothing
// that it causes may count as the person's answer: see fence and keyboard.
package panel

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/frontend/terminal"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/panics"
)

// A Panel sees all that passes between the user's terminal and a program's.
// Close and Mute accept a nil one.
type Panel struct {
	sb            *sandbox.Sandbox
	outer, master *os.File
	hotkey        hotkey
	leave         func()
	muted         atomic.Bool
	pasting       bool // only Input uses it

	mu       sync.Mutex // held for each write, and while the panel is open
	screen   screen
	notice   string // waits for the end of a sequence
	notified time.Time
	closed   time.Time // the person has seen the requests up to then
}

// Wanted reports whether a sandbox, which may be nil, is to have a panel.
func Wanted(sb *sandbox.Sandbox) bool { return sb != nil && sb.Confined() && !sb.Preferences().NoPanel }

// New returns a closed panel. From now on the sandbox counts a person as attached.
func New(sb *sandbox.Sandbox, outer, master *os.File) *Panel {
	p := &Panel{sb: sb, outer: outer, master: master, hotkey: hotkey(cmp.Or(sb.Preferences().PanelKey, ']'))}
	p.leave = sb.Attend(p.announce)
	return p
}

// Close says that the person has left.
func (p *Panel) Close() {
	if p != nil {
		p.leave()
	}
}

// Mute keeps announcements off the screen, while the caller has a prompt there.
func (p *Panel) Mute(muted bool) {
	if p != nil {
		p.muted.Store(muted)
	}
}

// Write shows the program's output. It waits while the panel is open.
func (p *Panel) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.screen.follow(output)
	n, err := p.outer.Write(output)
	p.flushNotice()
	return n, err
}

func (p *Panel) print(text string) { _, _ = p.outer.WriteString(text) } // reading notices a terminal that has gone

// announce rings the bell and sends a notification. Only under a program that
// prints plain lines does it add one.
func (p *Panel) announce(ctx context.Context, r sandbox.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil || r.Time.Before(p.closed) || time.Since(p.notified) < 2*time.Second {
		return
	}
	text := fmt.Sprintf("the sandbox asks to %s; press %s to answer", r.Title(), p.hotkey)
	p.notice, p.notified = "\a"+notification(text), time.Now()
	if !p.muted.Load() && !p.screen.alternate && terminal.IsPlain(p.master) {
		p.notice += "\r\nusher: " + text + "\r\n"
	}
	p.flushNotice()
}

func (p *Panel) flushNotice() {
	if p.notice != "" && len(p.screen.partial) == 0 {
		p.print(p.notice)
		p.notice = ""
	}
}

// notification returns the sequence by which a terminal shows a text on the desktop.
func notification(text string) string {
	sequence := "\x1b]9;usher: " + text + "\a"
	if os.Getenv("VTE_VERSION") != "" {
		sequence = "\x1b]777;notify;usher;" + strings.ReplaceAll(text, ";", ",") + "\a"
	}
	switch {
	case os.Getenv("TERM") == "dumb" || os.Getenv("TERM") == "linux":
		return ""
	case os.Getenv("TMUX") != "":
		return "\x1bPtmux;\x1b" + sequence + "\x1b\\"
	}
	return sequence
}

// Input implements terminal.Overlay. It holds nothing back, so a lone escape
// reaches the program at once.
func (p *Panel) Input(typed []byte, next func(time.Duration) ([]byte, error)) (passed []byte) {
	for rest := typed; len(rest) > 0; {
		n := tokenLength(rest)
		if n == 0 {
			n = len(rest)
		}
		t := token(rest[:n])
		rest = rest[n:]
		if string(t) == pasteStart || string(t) == pasteEnd {
			p.pasting = string(t) == pasteStart
		} else if p.pasting && bytes.HasSuffix(t, []byte("~")) && strings.HasSuffix(pasteEnd, string(t)) {
			p.pasting = false // a read ended within the mark
		}
		// A key comes first in its read. Later bytes could be of a reply that the program caused.
		if is, pressed := pasteKey.matches(t); is && pressed && !p.pasting && len(passed) == 0 {
			p.sb.PasteImage()
		}
		switch is, pressed := p.hotkey.matches(t); {
		case !is || p.pasting:
			passed = append(passed, t...)
		case pressed:
			return append(passed, p.open(t, rest, next)...)
		}
	}
	return passed
}

// open runs the panel, and returns the input that the program is to get.
func (p *Panel) open(pressed token, rest []byte, next func(time.Duration) ([]byte, error)) []byte {
	defer panics.Recover(p.sb.ReportPanic)
	defer p.sb.Consider()()
	p.mu.Lock()
	defer p.mu.Unlock()
	before := p.size()
	p.print(p.screen.takeOver())
	defer func() {
		p.print(p.screen.handBack())
		p.notified, p.closed = time.Time{}, time.Now()
		if p.screen.alternate && (p.screen.lost || p.size() != before) {
			p.askForRedraw()
		}
	}()
	s := &session{Panel: p, keyboard: keyboard{hotkey: p.hotkey}, next: next, opened: time.Now()}
	if s.fence(rest) {
		s.run()
	}
	if s.twice {
		return append(s.replies, pressed...)
	}
	return s.replies
}

type size struct{ rows, columns int }

func (p *Panel) size() size {
	if s, err := unix.IoctlGetWinsize(int(p.outer.Fd()), unix.TIOCGWINSZ); err == nil && s.Row > 0 && s.Col > 0 {
		return size{int(s.Row), int(s.Col)}
	}
	return size{24, 80}
}

// askForRedraw changes the size of the program's terminal for a moment. Many
// programs ignore the signal if the size is as it was.
func (p *Panel) askForRedraw() {
	if s, err := unix.IoctlGetWinsize(int(p.outer.Fd()), unix.TIOCGWINSZ); err == nil && s.Col > 1 {
		narrower := *s
		narrower.Col--
		_ = unix.IoctlSetWinsize(int(p.master.Fd()), unix.TIOCSWINSZ, &narrower)
		time.Sleep(150 * time.Millisecond)
		_ = unix.IoctlSetWinsize(int(p.master.Fd()), unix.TIOCSWINSZ, s)
	}
}

// fenceTimeout is for a terminal that answers no query.
const fenceTimeout = 750 * time.Millisecond

// fence drops every key until the terminal has caught up. It asks where the
// cursor is at places that the program cannot guess. A terminal answers in
// order, so whatever the program made it say has come by then, however slow the line.
func (s *session) fence(input []byte) (goOn bool) {
	var question, answer string
	for at, n := s.size(), 0; n < 4; n++ {
		row, column := 1+rand.IntN(at.rows), 1+rand.IntN(at.columns)
		question += fmt.Sprintf("\x1b[%d;%dH\x1b[6n", row, column)
		answer += fmt.Sprintf("\x1b[%d;%dR", row, column)
	}
	s.print(question)
	for quiet := time.Now(); time.Since(quiet) < fenceTimeout; {
		for _, k := range s.keys(input) {
			s.twice = s.twice || k.name == "hotkey" && time.Since(s.opened) < twiceWithin
		}
		if before, after, found := bytes.Cut(s.replies, []byte(answer)); found {
			s.replies = append(before, after...)
			break
		}
		var err error
		if input, err = s.next(tick); err != nil {
			return false
		} else if len(input) > 0 && time.Since(s.opened) < 10*fenceTimeout {
			quiet = time.Now()
		}
	}
	return !s.twice
}
