package gateway

import (
	"bytes"
	"sync"
)

const maxTail = 4 << 10

// A tail keeps the end of a server's diagnostics.
type tail struct {
	mu   sync.Mutex
	text []byte
	cut  bool
}

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cut = t.cut || len(t.text)+len(p) > maxTail
	t.text = append(t.text, p[max(0, len(p)-maxTail):]...)
	t.text = t.text[max(0, len(t.text)-maxTail):]
	return len(p), nil
}

func (t *tail) reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text, t.cut = nil, false
}

// String leaves out a line that was cut, as half a secret would not be redacted.
func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	text := t.text
	if t.cut {
		_, text, _ = bytes.Cut(text, []byte("\n"))
	}
	return string(text)
}
