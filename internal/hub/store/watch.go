package store

import "sync"

// AnySeat is the topic of changes to any seat's declaration, place or report.
// The other topics are ids: an agent's for its events, a machine's for its
// assigned seats, a pod's for its chat, a turn's for its stop, and a person's
// for their logins, their pods and what they have read.
const AnySeat = "seats"

// watches maps each topic to those who wait for it.
type watches struct {
	mu      sync.Mutex
	byTopic map[string]map[chan struct{}]struct{}
}

// Watch returns a channel that receives after a change to any of the topics,
// in this process or another. Call it before reading, so that no change falls
// between the two.
func (s *Store) Watch(topics ...string) (changed <-chan struct{}, stop func()) {
	w, ch := &s.watches, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byTopic == nil {
		w.byTopic = make(map[string]map[chan struct{}]struct{})
	}
	for _, topic := range topics {
		if w.byTopic[topic] == nil {
			w.byTopic[topic] = make(map[chan struct{}]struct{})
		}
		w.byTopic[topic][ch] = struct{}{}
	}
	return ch, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, topic := range topics {
			if delete(w.byTopic[topic], ch); len(w.byTopic[topic]) == 0 {
				delete(w.byTopic, topic)
			}
		}
	}
}

func (w *watches) wake(topics ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, topic := range topics {
		signal(w.byTopic[topic])
	}
}

func (w *watches) wakeAll() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, watchers := range w.byTopic {
		signal(watchers)
	}
}

func signal(watchers map[chan struct{}]struct{}) {
	for ch := range watchers {
		select {
		case ch <- struct{}{}:
		default: // it has yet to see the last one
		}
	}
}
