package wire_test

import (
	"encoding/binary"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/sys/wire"
)

func pair(t testing.TB) (a, b *wire.Conn) {
	near, far, err := wire.Pair()
	if err == nil {
		a, err = wire.FromFile(near)
	}
	if err == nil {
		b, err = wire.FromFile(far)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		a.Close()
		b.Close()
	})
	return a, b
}

func TestBytesAndFilesArriveWhole(t *testing.T) {
	a, b := pair(t)
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	sent := strings.Repeat("\xff\x00not UTF-8", 200_000) // more than a socket holds
	go func() {
		defer w.Close()
		if err := a.Send(sent, w); err != nil {
			t.Error(err)
		}
	}()
	var got string
	files, err := b.Receive(&got)
	if err != nil || got != sent || len(files) != 1 {
		t.Fatalf("got %d bytes and %d files: %v", len(got), len(files), err)
	}
	_, _ = files[0].WriteString("through")
	wire.CloseAll(files)
	if text, _ := io.ReadAll(r); string(text) != "through" {
		t.Errorf("the file gave %q", text)
	}
}

func TestEveryKindOfFieldSurvives(t *testing.T) {
	type message struct {
		Small, Negative int
		Large           uint64
		Streams         [3]bool
		When, Never     time.Time
		Plan, None      *jail.Plan
	}
	sent := message{
		Small: 1, Negative: -1, Large: 1 << 63, Streams: [3]bool{true, false, true}, When: time.Now(),
		Plan: &jail.Plan{Mounts: []jail.Mount{{Path: "/", File: true}, {}}, Pins: []string{"", "/a"}},
	}
	a, b := pair(t)
	var got message
	if err := a.Send(sent); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Receive(&got); err != nil || !cmp.Equal(sent, got) {
		t.Errorf("%v\n%s", err, cmp.Diff(sent, got))
	}
}

func TestAnOversizedMessageIsRefusedUnread(t *testing.T) {
	a, b := pair(t)
	_, _ = a.Write([]byte{0x7f, 0, 0, 0})
	if _, err := b.Receive(new(string)); err == nil || !strings.Contains(err.Error(), "16 MiB") {
		t.Errorf("got %v", err)
	}
}

// FuzzPlan feeds the jail's end of the socket. Whatever passes for a plan must
// have the shape that the backends rely on.
func FuzzPlan(f *testing.F) {
	for _, mounts := range [][]jail.Mount{
		{{Path: "/", Kind: jail.Empty}, {Path: "/a", Kind: jail.Writable, Source: "/a"}},
		{{Path: "/", Kind: jail.Empty}, {Path: "/a/../b", Kind: jail.Temp}},
		{{Path: "/a", Kind: "other"}},
	} {
		a, b := pair(f)
		if err := a.Send(jail.Plan{Workspace: "/a", Mounts: mounts, Pins: []string{"/a/b"}}); err != nil {
			f.Fatal(err)
		}
		a.Close()
		frame, _ := io.ReadAll(b)
		f.Add(frame[4:])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		a, b := pair(t)
		go a.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)) //nolint:errcheck // the reader may give up first
		var plan jail.Plan
		if _, err := b.Receive(&plan); err != nil || plan.Validate() != nil {
			return
		}
		seen := map[string]bool{}
		for i, m := range plan.Mounts {
			if seen[m.Path] || i > 0 && !jail.Enclosing(seen, m.Path) || strings.Contains(m.Path+"/", "/../") {
				t.Fatalf("a valid plan has %q with no place in its tree", m.Path)
			}
			seen[m.Path] = true
		}
	})
}
