// Package tail keeps the end of a program's output, in bounded memory.
package tail

import (
	"bytes"
	"strings"
	"sync"
	"unicode/utf8"
)

// A Buffer is a writer that keeps its last bytes. It is safe for concurrent use.
type Buffer struct {
	Limit int

	mu    sync.Mutex
	data  []byte
	total int
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.total += len(p)
	b.data = append(b.data, p[max(0, len(p)-b.Limit):]...)
	b.data = b.data[max(0, len(b.data)-b.Limit):]
	return len(p), nil
}

// Text returns what is kept as valid UTF-8, and how many bytes before it were
// dropped. With forget, the next call returns only what is new.
func (b *Buffer) Text(forget bool) (text string, dropped int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	data, total := b.data, b.total
	for len(data) > 0 && len(data) < total && !utf8.RuneStart(data[0]) {
		data = data[1:]
	}
	if forget {
		b.data, b.total = nil, 0
	}
	return strings.ToValidUTF8(string(data), "\uFFFD"), total - len(data)
}

// String returns what is kept, without a line whose start was dropped. Half a
// secret in such a line could not be recognised and redacted.
func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	data := b.data
	if len(data) < b.total {
		_, data, _ = bytes.Cut(data, []byte("\n"))
	}
	return string(data)
}
