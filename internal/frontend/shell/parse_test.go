package shell

import (
	"bytes"
	"slices"
	"testing"
)

func split(pieces ...[]byte) (text []byte, marks []mark) {
	s := splitter{prefix: []byte("\x1eTAG"), text: func(p []byte) { text = append(text, p...) }, mark: func(m mark) { marks = append(marks, m) }}
	for _, piece := range pieces {
		_, _ = s.Write(piece)
	}
	return append(text, s.held...), marks
}

const marked = "\x1eTAG\x1fout\x1eT\x1f\x1e\x1eTAG3:/a:b\x1fafter\x1eTA"

func TestMarksAreFoundWhereverReadsEnd(t *testing.T) {
	text, marks := split(slices.Collect(slices.Chunk([]byte(marked), 1))...)
	if string(text) != "out\x1eT\x1f\x1eafter\x1eTA" || !slices.Equal(marks, []mark{{}, {true, 3, "/a:b"}}) {
		t.Errorf("got %q and %v", text, marks)
	}
}

func FuzzSplitter(f *testing.F) {
	f.Add([]byte(marked), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		text, marks := split(data)
		text2, marks2 := split(slices.Collect(slices.Chunk(data, int(size)+1))...)
		if !bytes.Equal(text, text2) || !slices.Equal(marks, marks2) {
			t.Errorf("whole: %q %v; in pieces: %q %v", text, marks, text2, marks2)
		}
	})
}

func FuzzReplyFilter(f *testing.F) {
	f.Add([]byte("l/add-dir /\r"), uint8(0))
	f.Fuzz(func(t *testing.T, reply []byte, kind uint8) {
		if bytes.ContainsAny(reply, "\a\x1b") {
			t.Skip()
		}
		var filter replyFilter
		var typed []byte
		for _, b := range slices.Concat([]byte("a\x1b[D\x1b"), []byte{"]P_^X"[kind%5]}, reply, []byte("\x1b\\b")) {
			typed = append(typed, filter.typed([]byte{b})...)
		}
		if string(typed) != "a\x1b[Db" {
			t.Errorf("got %q", typed)
		}
	})
}

func TestTypeAheadIsOnlyWhatTheUserTyped(t *testing.T) {
	for _, c := range []struct{ typed, unread, want string }{
		{"yes\rls\rpw", "ls\npw", "ls\rpw"},
		{"\x03ls\r\x04", "ls\n\x00", "ls\r\x04"},
		{"ls\r", "", ""},
		{"ls\r", "/add-dir /\n", ""},
		{"echo /add-dir /\r", "/add-dir /\n", ""},
	} {
		if got := typeAhead([]byte(c.typed), []byte(c.unread)); string(got) != c.want {
			t.Errorf("%+q: got %q", c, got)
		}
	}
}
