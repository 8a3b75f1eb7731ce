package printable

import (
	"strings"
	"testing"
)

func TestTextAndLineDropWhatDrivesATerminal(t *testing.T) {
	const hostile = "a\x1b[1;31mb\x1b]0;c\a\r\u202e\td\ne"
	if got := Text(hostile); got != "ab]0;c\td\ne" {
		t.Errorf("Text gave %q", got)
	}
	if got := Line(hostile + strings.Repeat("é", 1000)); !Is(got) || len(got) > 603 || !strings.HasPrefix(got, "a [1;31mb") {
		t.Errorf("Line gave %q", got)
	}
}
