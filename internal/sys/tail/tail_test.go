package tail

import (
	"fmt"
	"testing"
)

func TestOnlyWholeCharactersAndLinesAreReturned(t *testing.T) {
	b := &Buffer{Limit: 6}
	fmt.Fprint(b, "a\nb")
	if lines := b.String(); lines != "a\nb" {
		t.Errorf("with nothing dropped, the lines are %q", lines)
	}
	fmt.Fprint(b, "éx\nend")
	if lines := b.String(); lines != "end" {
		t.Errorf("the lines are %q", lines)
	}
	if text, dropped := b.Text(true); text != "x\nend" || dropped != 5 {
		t.Errorf("got %q after %d bytes", text, dropped)
	}
	if text, dropped := b.Text(false); text != "" || dropped != 0 {
		t.Errorf("once forgotten, got %q after %d bytes", text, dropped)
	}
}
