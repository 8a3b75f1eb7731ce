package panel

import (
	"bytes"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	bell   = 0x07
	cancel = 0x18
	escape = 0x1b
)

// A token is a run of text, one control character, or one escape sequence.
type token []byte

// isString reports whether it is a sequence that holds free text, such as a title.
func (t token) isString() bool {
	return len(t) > 1 && t[0] == escape && strings.IndexByte("]P_^X", t[1]) >= 0
}

// csi returns the parts of a control sequence, such as "?", "25" and 'h'. For
// any other token the last is 0.
func (t token) csi() (private, params string, final byte) {
	if len(t) < 3 || t[0] != escape || t[1] != '[' {
		return "", "", 0
	}
	params = string(t[2 : len(t)-1])
	if params != "" && params[0] >= '<' {
		private, params = params[:1], params[1:]
	}
	return private, params, t[len(t)-1]
}

// numberAt returns one of a sequence's parameters, or the default if it is absent.
func numberAt(params string, i, otherwise int) int {
	if fields := strings.Split(params, ";"); i < len(fields) {
		first, _, _ := strings.Cut(fields[i], ":")
		if n, err := strconv.Atoi(first); err == nil {
			return n
		}
	}
	return otherwise
}

// maxToken bounds what is kept of a token. Only a string, such as an image, is longer.
const maxToken = 64 << 10

// A scanner cuts a stream into tokens, wherever its reads end.
type scanner struct{ partial token }

// scan calls visit with each whole token, which lasts only for that call.
func (s *scanner) scan(data []byte, visit func(token)) {
	if len(s.partial) > 0 {
		data = append(s.partial, data...)
	}
	for len(data) > 0 {
		n := tokenLength(data)
		if n == 0 {
			break
		}
		visit(data[:n])
		data = data[n:]
	}
	if len(data) > maxToken {
		data = append(data[:2:2], data[len(data)-1])
	}
	s.partial = bytes.Clone(data)
}

// tokenLength returns 0 if the first token is not complete.
func tokenLength(data []byte) int {
	switch {
	case data[0] == escape:
		return sequenceLength(data)
	case data[0] < ' ' || data[0] == 0x7f:
		return 1
	}
	for i, b := range data {
		if b < ' ' || b == 0x7f {
			return i
		}
	}
	for cut := max(0, len(data)-utf8.UTFMax+1); cut < len(data); cut++ {
		if utf8.RuneStart(data[cut]) && !utf8.FullRune(data[cut:]) {
			return cut
		}
	}
	return len(data)
}

func sequenceLength(data []byte) int {
	if len(data) < 2 {
		return 0
	}
	if token(data).isString() {
		for i := 2; i < len(data); i++ {
			if data[i] == bell && data[1] == ']' || data[i] == cancel || data[i] == '\\' && data[i-1] == escape {
				return i + 1
			}
		}
		return 0
	}
	first, lowestFinal := 1, byte('0')
	if data[1] == '[' {
		first, lowestFinal = 2, '@'
	}
	for i := first; i < len(data); i++ {
		if data[i] == escape || data[i] == cancel {
			return i
		} else if data[i] >= lowestFinal {
			return i + 1
		}
	}
	return 0
}
