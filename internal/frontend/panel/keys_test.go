package panel

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTheKeyIsKnownInEveryKeyboardProtocol(t *testing.T) {
	for sequence, want := range map[string][2]bool{
		"\x1d": {true, true}, "\x1b[93;5u": {true, true}, "\x1b[93:125;133:1u": {true, true}, "\x1b[27;5;93~": {true, true},
		"\x1b[93;5:3u": {true, false}, "\x1b[93;5:2u": {true, false},
		"]": {}, "\x1b[93u": {}, "\x1b[93;7u": {}, "\x1b[?93;5u": {}, "\x1b[91;5u": {},
	} {
		if is, pressed := hotkey(']').matches(token(sequence)); is != want[0] || is && pressed != want[1] {
			t.Errorf("%q: got %v, %v", sequence, is, pressed)
		}
	}
}

func TestOnlyAKeyByItselfCanAnswer(t *testing.T) {
	answers := func(reads ...string) bool {
		k := keyboard{hotkey: ']'}
		return slices.ContainsFunc(reads, func(read string) bool {
			return slices.ContainsFunc(k.keys([]byte(read)), func(k key) bool { return k.alone })
		})
	}
	if !answers("\x1b[A", "o") {
		t.Error("a typed key does not answer")
	}
	for _, reads := range [][]string{
		{"oo"}, {pasteStart, "o", pasteEnd}, {"\x1b]l", "o", "\x1b\\"}, {"\x1b", "P", "o"}, {"\x1bP", "\a", "o"}, {"\x1b[", "0", "o"}, {"\x1b]l\ao"}, {"\x1bO", "a"},
	} {
		if answers(reads...) {
			t.Errorf("%q answers", reads)
		}
	}
}

func TestWhatIsPutBackDoesNotDependOnWhereReadsEnd(t *testing.T) {
	pieces := []string{
		"text", "é漢", "\r\n", "\a", "\x1b[31m", "\x1b[0m", "\x1b[?1049h", "\x1b[?1049l", "\x1b[?25l", "\x1b[?1002;2004h", "\x1b[>1u", "\x1b[>4;2m",
		"\x1b[H", "\x1b[2J", "\x1b[2;9r", "\x1b[6n", "\x1b[c", "\x1b[21t", "\x1b]0;title\a", "\x1b]52;c;?\x1b\\", "\x1bP$qm\x1b\\",
	}
	rapid.Check(t, func(t *rapid.T) {
		output := []byte(strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "output"), ""))
		var whole, cut screen
		whole.follow(output)
		for piece := range slices.Chunk(output, rapid.IntRange(1, 9).Draw(t, "read")) {
			cut.follow(piece)
		}
		back := whole.handBack()
		if cut.handBack() != back || cut.takeOver() != whole.takeOver() {
			t.Fatalf("got %q, want %q", cut.handBack(), back)
		}
		for _, effect := range []string{"\a", "\x1b[6n", "\x1b[c", "\x1b[21t", "\x1b]", "\x1bP"} {
			if strings.Contains(back, effect) {
				t.Fatalf("%q is played again in %q", effect, back)
			}
		}
	})
}

func TestKeyboardProtocolsAreOffInThePanelAndBackAfterIt(t *testing.T) {
	var s screen
	s.follow([]byte("\x1b[>7u\x1b[>4;2m\x1b[?1004h\x1b[38;5"))
	over, back := s.takeOver(), s.handBack()
	for text, parts := range map[string][]string{over: {"\x18", "\x1b[>0u", "\x1b[>4;0m", "\x1b[?1004l"}, back: {"\x1b[<u", "\x1b[>4;2m", "\x1b[?1004h", "l\x1b[38;5"}} {
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("no %q in %q", part, text)
			}
		}
	}
}
