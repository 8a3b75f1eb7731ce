package apparmor

import (
	"strings"
	"testing"
)

func TestTheProfileIsForExactlyOneProgram(t *testing.T) {
	text, err := Profile("/opt/my tools/usher")
	if err != nil || !strings.Contains(text, `profile usher "/opt/my tools/usher" flags=(unconfined) {`+"\n  userns,") {
		t.Errorf("got %v and:\n%s", err, text)
	}
	for _, program := range []string{"/opt/*/usher", `/opt/"/usher`, "/opt/\n/usher", "/opt/{a}/usher"} {
		if _, err := Profile(program); err == nil {
			t.Errorf("%q was accepted", program)
		}
	}
}
