package request

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/usher/usher/internal/sys/dirs"
)

func TestTenThousandRequestsCostBoundedMemory(t *testing.T) {
	ids := 0
	q := Queue{NewID: func(Request) (string, error) { ids++; return strconv.Itoa(ids), nil }}
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	for i := range 10_000 {
		_, _, _, err := q.File(Request{Kind: Host, Target: fmt.Sprint(i, ".example"), Reason: strings.Repeat("x", 30_000), Asked: true})
		if errors.Is(err, ErrFull) != (i >= MaxPending) {
			t.Fatalf("request %d: %v", i, err)
		}
	}
	if grown := heap() - before; grown > 1<<20 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	if _, _, news, err := q.File(Request{Kind: Write, Target: "/x", Asked: true}); err != nil || !news || q.List()[0].Target != "0.example" {
		t.Errorf("after the flood: %v, first %+v", err, q.List()[0])
	}
}

func TestTheStoredFormatsOfVersionOneOpen(t *testing.T) {
	d := dirs.Dirs{State: t.TempDir()}
	if err := os.CopyFS(stateDir(d), os.DirFS("testdata/v1")); err != nil {
		t.Fatal(err)
	}
	if id, err := NewID(d); id != "42" || err != nil {
		t.Errorf("the next id is %q: %v", id, err)
	}
	var saved []Request
	seats := Seats{Dirs: d, Save: func(r Request) error { saved = append(saved, r); return nil }}
	if err := seats.Apply(Answer{ID: "41", Approve: true}); err == nil || saved != nil {
		t.Error("a grant for a turn that has ended passed as made")
	}
	if err := seats.Apply(Answer{ID: "41", Approve: true, Save: true}); err != nil || len(saved) != 1 || saved[0].Command() != "usher allow-host example.com:443" {
		t.Errorf("saved %+v: %v", saved, err)
	}
	if err := seats.Apply(Answer{ID: "41", Approve: true, Save: true}); !errors.Is(err, ErrStale) {
		t.Errorf("a second answer: %v", err)
	}
}

func TestAReviewHidesNothing(t *testing.T) {
	if got := (Review{Text: "+a\x1b[8m\u202e\xff\r\n\t\"b\"\n"}).Printable(); got != `+a\x1b[8m\u202e\xff\r`+"\n\t\"b\"" {
		t.Error(got)
	}
}
