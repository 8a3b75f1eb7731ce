package hub

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// metrics is written by hand, as Prometheus's client would add to the start-up
// of every usher command. The routes are fixed, which bounds the series.
type metrics struct {
	mu       sync.Mutex
	requests map[series]int
	seconds  map[string]*histogram
}

type series struct {
	route  string
	status int
}

var bounds = [...]float64{0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60}

type histogram struct {
	within [len(bounds)]int
	count  int
	sum    float64
}

func (m *metrics) count(route string, status int, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests == nil {
		m.requests, m.seconds = make(map[series]int), make(map[string]*histogram)
	}
	m.requests[series{route, status}]++
	h := m.seconds[route]
	if h == nil {
		h = new(histogram)
		m.seconds[route] = h
	}
	h.count++
	h.sum += took.Seconds()
	for i, bound := range bounds {
		if took.Seconds() <= bound {
			h.within[i]++
		}
	}
}

func heading(w io.Writer, name, kind, help string) {
	fmt.Fprintf(w, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func gauge(w io.Writer, name, help string, value int) {
	heading(w, name, "gauge", help)
	fmt.Fprintln(w, name, value)
}

func (m *metrics) write(w *strings.Builder) {
	const requests, seconds = "usher_hub_requests_total", "usher_hub_request_duration_seconds"
	m.mu.Lock()
	defer m.mu.Unlock()
	heading(w, requests, "counter", "Requests answered.")
	for _, s := range slices.SortedFunc(maps.Keys(m.requests), func(a, b series) int { return cmp.Or(cmp.Compare(a.route, b.route), a.status-b.status) }) {
		fmt.Fprintf(w, "%s{route=%q,code=\"%d\"} %d\n", requests, s.route, s.status, m.requests[s])
	}
	heading(w, seconds, "histogram", "Time to answer a request.")
	for _, route := range slices.Sorted(maps.Keys(m.seconds)) {
		h := m.seconds[route]
		for i, bound := range bounds {
			fmt.Fprintf(w, "%s_bucket{route=%q,le=\"%g\"} %d\n", seconds, route, bound, h.within[i])
		}
		fmt.Fprintf(w, "%s_bucket{route=%q,le=\"+Inf\"} %d\n%[1]s_sum{route=%[2]q} %[4]g\n%[1]s_count{route=%[2]q} %[3]d\n", seconds, route, h.count, h.sum)
	}
}

// serveMetrics gives counts only: no name of a user, a pod or a seat.
func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	var text strings.Builder
	gauge(&text, "usher_hub_requests_in_flight", "Requests under way, held polls included.", s.admitted.requests.Len())
	s.metrics.write(&text)
	gauge(&text, "go_goroutines", "Goroutines that exist.", runtime.NumGoroutine())
	up := 0
	if totals, err := s.Totals(r.Context()); err == nil {
		up = 1
		gauge(&text, "usher_hub_users", "Accounts.", totals.Users)
		gauge(&text, "usher_hub_pods", "Pods.", totals.Pods)
		gauge(&text, "usher_hub_seats", "Agents that are in a pod.", totals.Seats)
		gauge(&text, "usher_hub_machines_online", "Machines with a recent heartbeat.", totals.MachinesOnline)
		gauge(&text, "usher_hub_events_open", "Events that wait for a seat or are in its hands.", totals.OpenEvents)
	}
	gauge(&text, "usher_hub_database_up", "Whether the database answered.", up)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = io.WriteString(w, text.String()) // the caller has gone
}
