package shell

import (
	"bytes"
	"strconv"
	"strings"
)

// maxMark bounds a mark, which holds a path.
const maxMark = 8 << 10

// A mark says that a command begins or has ended. It comes from the confined
// side, so it decides what is displayed and nothing else.
type mark struct {
	ended  bool
	status int
	dir    string
}

// A splitter separates marks from the output around them. A mark is the
// prefix, "STATUS:DIR" if a command has ended, and a unit separator.
type splitter struct {
	prefix []byte
	text   func([]byte)
	mark   func(mark)
	held   []byte // could be the start of a mark
}

func (s *splitter) Write(p []byte) (int, error) {
	data := append(s.held, p...)
	shown := 0
	show := func(end int) {
		if end > shown {
			s.text(data[shown:end])
		}
	}
	for at := 0; at < len(data); at++ {
		rest := data[at:min(len(data), at+maxMark)]
		if rest[0] != s.prefix[0] || !bytes.HasPrefix(s.prefix, rest[:min(len(rest), len(s.prefix))]) {
			continue
		}
		if end := bytes.IndexByte(rest, '\x1f'); end >= 0 {
			show(at)
			status, dir, ended := strings.Cut(string(rest[len(s.prefix):end]), ":")
			code, _ := strconv.Atoi(status)
			s.mark(mark{ended, code, dir})
			at += end
			shown = at + 1
		} else if len(rest) < maxMark {
			show(at)
			s.held = bytes.Clone(rest)
			return len(p), nil
		}
	}
	show(len(data))
	s.held = nil
	return len(p), nil
}
