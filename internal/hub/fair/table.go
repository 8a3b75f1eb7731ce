package fair

import (
	"container/list"
	"net/netip"
	"sync"
)

// A Table holds a limited number of items, such as connections, each for a
// peer. When it is full it makes room at the cost of the peer that has most,
// since refusing newcomers would let that peer shut out all others.
type Table[T comparable] struct {
	limit int

	mu     sync.Mutex
	byPeer map[string]*list.List // of T, least recently used first
	items  map[T]entry
}

type entry struct {
	peer    string
	element *list.Element
}

// NewTable returns a table for up to limit items.
func NewTable[T comparable](limit int) *Table[T] {
	return &Table[T]{limit: limit, byPeer: make(map[string]*list.List), items: make(map[T]entry)}
}

// Add adds an item. If another was evicted for it, the caller must end that one.
func (t *Table[T]) Add(peer string, item T) (evicted T, full bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	full = len(t.items) >= t.limit
	if full {
		evicted = t.longest().Front().Value.(T)
		t.remove(evicted)
	}
	if t.byPeer[peer] == nil {
		t.byPeer[peer] = list.New()
	}
	t.items[item] = entry{peer, t.byPeer[peer].PushBack(item)}
	return evicted, full
}

// Touch marks an item as just used, which makes it its peer's last to go.
func (t *Table[T]) Touch(item T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if e, ok := t.items[item]; ok {
		t.byPeer[e.peer].MoveToBack(e.element)
	}
}

// Remove takes an item out, unless it has been evicted.
func (t *Table[T]) Remove(item T) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(item)
}

// Len returns the number of items.
func (t *Table[T]) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.items)
}

func (t *Table[T]) longest() *list.List {
	longest := list.New()
	for _, items := range t.byPeer {
		if items.Len() > longest.Len() {
			longest = items
		}
	}
	return longest
}

func (t *Table[T]) remove(item T) {
	e, ok := t.items[item]
	if !ok {
		return
	}
	delete(t.items, item)
	t.byPeer[e.peer].Remove(e.element)
	if t.byPeer[e.peer].Len() == 0 {
		delete(t.byPeer, e.peer)
	}
}

// Peer returns the part of a remote address that a client cannot cheaply
// change: an IPv4 address, or an IPv6 /64.
func Peer(remote string) string {
	peer, _ := netip.ParseAddrPort(remote) // peers without an address share one
	addr := peer.Addr().Unmap()
	prefix, _ := addr.Prefix(min(addr.BitLen(), 64))
	return prefix.String()
}
