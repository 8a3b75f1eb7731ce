package panel

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/usher/usher/internal/frontend/slash"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/request"
	"github.com/usher/usher/internal/sys/printable"
)

const (
	tick = 100 * time.Millisecond
	// twiceWithin is how soon a second press sends the key to the program.
	twiceWithin = 500 * time.Millisecond
	// afterAnswer is how long keys cannot answer, so that one held down answers once.
	afterAnswer = 250 * time.Millisecond
	maxLine     = 4096
)

// A session is the time for which the panel is open.
type session struct {
	*Panel
	keyboard
	next   func(time.Duration) ([]byte, error)
	opened time.Time
	twice  bool // the key was meant for the program
	done   bool

	items    []item
	selected string // an item's id; "" for none
	answered time.Time
	line     string // the slash command so far
	reply    string // of the last command or answer
	scroll   int    // lines of it that are above the screen
	shown    string
	reviewed string // the id of the held file whose change is the reply
	review   sandbox.Review
}

// An item is a request, or an offer to publish a server's port.
type item struct {
	id, title, why string
	request        *sandbox.Request
	port           int
}

func (s *session) run() {
	s.list(s.sb.Unpublished())
	// What a command waits for comes before what was refused in passing.
	s.move(1 + max(0, slices.IndexFunc(s.items, func(it item) bool { return it.request != nil && it.request.Asked })))
	for !s.done {
		s.draw()
		input, err := s.next(tick)
		if err != nil {
			return
		}
		keys := s.keys(input)
		if len(input) == 0 {
			keys = s.idle()
		}
		for _, k := range keys {
			s.press(k)
		}
		var ports []int
		for _, it := range s.items {
			if it.request == nil {
				ports = append(ports, it.port)
			}
		}
		s.list(ports)
	}
}

// list brings the items up to date. The selection never moves by itself, so a
// key cannot land on a request that the person has not read.
func (s *session) list(ports []int) {
	s.items = nil
	for _, r := range s.sb.Requests() {
		s.items = append(s.items, item{id: r.ID, title: r.Title(), why: r.Why(), request: &r})
	}
	published := s.sb.Policy().Ports(policy.Publish)
	for _, port := range ports {
		if !slices.ContainsFunc(published, func(m policy.PortMap) bool { return m.Inside == port }) {
			number := strconv.Itoa(port)
			s.items = append(s.items, item{id: ":" + number, title: "publish port " + number, why: "a server inside listens on it", port: port})
		}
	}
}

func (s *session) place() int {
	return slices.IndexFunc(s.items, func(it item) bool { return it.id == s.selected })
}

func (s *session) move(by int) {
	if len(s.items) > 0 {
		s.selected = s.items[min(max(s.place()+by, 0), len(s.items)-1)].id
	}
}

func (s *session) press(k key) {
	switch {
	case s.done:
	case k.name == "hotkey":
		s.done, s.twice = true, time.Since(s.opened) < twiceWithin
	case k.name == "page up":
		s.scroll = max(0, s.scroll-s.size().rows/2)
	case k.name == "page down":
		s.scroll += s.size().rows / 2
	case s.line != "" || strings.HasPrefix(k.text, "/"):
		s.edit(k)
	case k.name == "escape" || k.text == "q":
		s.done = true
	case k.name == "up" || k.text == "k":
		s.move(-1)
	case k.name == "down" || k.text == "j":
		s.move(1)
	case k.alone && strings.Contains("oad", k.text) && s.place() >= 0:
		if time.Since(s.answered) > afterAnswer {
			s.answer(s.items[s.place()], k.text != "d", k.text == "a")
		}
		s.answered = time.Now()
	}
}

// answer closes the panel if that was all, and went as asked.
func (s *session) answer(it item, approve, save bool) {
	var outcome sandbox.Outcome
	var err error
	if approve && it.request != nil && it.request.Kind == request.Held && s.reviewed != it.id {
		s.review, err = s.sb.Review(it.id)
		if s.say("", err); err == nil {
			s.say("Press o again to apply this to the real file:\n"+s.review.Printable(), nil)
			s.reviewed = it.id
		}
		return
	}
	if it.request != nil {
		outcome, err = s.sb.Answer(context.Background(), sandbox.RequestAnswer{ID: it.id, Approve: approve, Save: save, Digest: s.review.Digest})
	} else if approve {
		outcome, err = s.sb.Change(context.Background(), sandbox.Change{Kind: policy.Port, Targets: []string{string(policy.Publish) + it.id}, Only: !save})
	}
	s.say(outcome.String(), err)
	if err != nil {
		return
	}
	at := s.place()
	s.items = slices.Delete(s.items, at, at+1)
	if s.selected = ""; at < len(s.items) {
		s.selected = s.items[at].id
	}
	s.done = it.request != nil && len(s.sb.Requests()) == 0 && outcome.InForce()
}

func (s *session) say(reply string, err error) {
	if s.reply, s.scroll, s.reviewed = reply, 0, ""; err != nil {
		s.reply = strings.TrimSpace(reply + "\n" + err.Error())
	}
}

func (s *session) edit(k key) {
	switch k.name {
	case "escape", "clear":
		s.line = ""
	case "backspace":
		_, size := utf8.DecodeLastRuneInString(s.line)
		s.line = s.line[:len(s.line)-size]
	case "word":
		s.line = s.line[:strings.LastIndexAny(strings.TrimRight(s.line, " /"), " /")+1]
	case "tab":
		s.complete()
	case "enter":
		s.command(s.line)
		s.line = ""
	default:
		if len(s.line)+len(k.text) <= maxLine {
			s.line += printable.Text(k.text)
		}
	}
}

func (s *session) complete() {
	endings := slash.Complete(s.sb, s.line)
	if more := slash.CommonStart(endings); more != "" {
		s.line += more
	} else if len(endings) > 1 {
		start := s.line[strings.LastIndexAny(s.line, " /")+1:]
		s.say(start+strings.Join(endings, "  "+start), nil)
	}
}

func (s *session) command(line string) {
	name, rest, _ := slash.Split(line)
	switch c, known := slash.Find(name); {
	case known:
		s.say(c.Run(context.Background(), s.sb, rest))
	case name == "help":
		s.say(slash.Help(), nil)
	case name == "exit" || name == "quit":
		s.done = true
	default:
		s.say(strings.Fields(line)[0]+" is not a command; /help lists them", nil)
	}
}
