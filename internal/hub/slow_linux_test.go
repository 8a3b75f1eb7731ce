package hub_test

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// A stalled request has a connection of its own, from another loopback address.
type stalled struct {
	net.Conn
	t    *testing.T
	rest []byte
}

// stall sends a request, with half of its body, and reads nothing.
func stall(t *testing.T, c hubtest.Client, route, contentType string, body []byte) stalled {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
	conn, err := dialer.Dial("tcp", strings.TrimPrefix(c.URL, "http://"))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	sent := len(body) / 2
	_, err = fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: hub\r\nAuthorization: Bearer %s\r\nContent-Type: %s\r\nContent-Length: %d\r\n\r\n%s",
		route, c.Token, contentType, len(body), body[:sent])
	must(t, err)
	return stalled{conn, t, body[sent:]}
}

// resume ends the request, and returns a function that reads the reply's body.
func (s stalled) resume() (body func() string) {
	_, err := s.Write(s.rest)
	must(s.t, err)
	resp, err := http.ReadResponse(bufio.NewReader(s), nil) //nolint:bodyclose // read closes it
	must(s.t, err)
	if resp.StatusCode/100 != 2 {
		s.t.Fatalf("a request that was only slow got %s", resp.Status)
	}
	return func() string { return read(s.t, resp, nil) }
}

// unhindered fails if a request is not answered well before the hub would give
// up on a stalled one.
func unhindered(t *testing.T, request func() hubtest.Reply) hubtest.Reply {
	t.Helper()
	reply := make(chan hubtest.Reply, 1)
	go func() { reply <- request() }()
	select {
	case r := <-reply:
		if r.Status/100 != 2 {
			t.Fatalf("another user got %d %s", r.Status, r.Body)
		}
		return r
	case <-time.After(45 * time.Second):
		t.Fatal("another user is kept waiting")
		return hubtest.Reply{}
	}
}

func TestStalledTransfersDelayNoOtherUser(t *testing.T) {
	h := newProcessTeam(startHub(t, kit.NewWorld(t, kit.Self()), "--open-registration"))
	other := h.join("other")
	transfer := func(t *testing.T) {
		url := unhindered(t, func() hubtest.Reply { return other.upload([]byte("hello")) }).Get("url")
		if got := unhindered(t, func() hubtest.Reply { return other.owner.Try("GET "+url, "") }); got.Body != "hello" {
			t.Errorf("got %q", got.Body)
		}
	}
	t.Run("uploads", func(t *testing.T) {
		form, formType := uploadBody("slow", "text/plain", make([]byte, 1000))
		for range 20 { // more than one person may have under way
			stall(t, h.alpha, h.uploads(), formType, form.Bytes())
		}
		h.inFlight("21")
		transfer(t)
	})
	t.Run("downloads", func(t *testing.T) {
		content := make([]byte, 9<<20) // more than a socket holds, and than two pieces
		rand.Read(content)
		url := h.upload(content).Get("url")
		var bodies []func() string
		for range 4 {
			bodies = append(bodies, stall(t, h.owner, "GET "+url, "", nil).resume())
		}
		transfer(t)
		if bodies[0]() != string(content) {
			t.Error("the slow download differs")
		}
	})
}

func TestAPeerThatTakesAllConnectionsLosesOnlyItsOwn(t *testing.T) {
	const files = 100
	w := kit.NewWorld(t, kit.Self())
	limited := fmt.Sprintf(`ulimit -n %d && exec "$0" hub --listen 127.0.0.1:0 --open-registration`, files)
	h := newProcessTeam(hubtest.Start(t, w.Program("sh", "-c", limited, kit.Binary(t))))
	held := h.hold(h.alpha, longPoll)
	var last stalled
	for range 2 * files {
		last = stall(t, h.owner, "POST /api/pods", "application/json", []byte(`{"name": "Slow", "type": "team"}`))
	}
	last.resume() // so the hub has accepted them all

	http.DefaultClient.CloseIdleConnections()
	unhindered(t, func() hubtest.Reply { return h.owner.Try("POST /api/messages/"+h.pod, `{"content": "@alpha ping"}`) })
	expect(t, <-held, "events.#", "1")
}

func TestWritersThatWaitForOnePodLeaveTheDatabaseToOthers(t *testing.T) {
	db := hubtest.Postgres(t)
	h := newProcessTeam(startHub(t, kit.NewWorld(t, kit.Self()), "--open-registration", "--db", db))
	otherPod := h.owner.Pod("Other")
	frozen, err := store.Open(t.Context(), db, slog.New(slog.DiscardHandler))
	must(t, err)
	defer frozen.Close()
	var writers sync.WaitGroup
	defer writers.Wait()
	must(t, frozen.Write(t.Context(), h.pod, func(*store.Tx) error { // as a hub that froze in a write
		for range 20 { // more than a hub has connections
			writers.Go(func() {
				if r := h.owner.Try("POST /api/messages/"+h.pod, `{"content": "waiting"}`); r.Status != http.StatusOK {
					t.Errorf("a writer that waited got %d %s", r.Status, r.Body)
				}
			})
		}
		unhindered(t, func() hubtest.Reply {
			h.inFlight("21") // in here, as the metrics need the database too
			return h.owner.Try("POST /api/messages/"+otherPod, `{"content": "unhindered"}`)
		})
		return nil
	}))
}

func TestAFileOfSeveralPiecesComesBackWhole(t *testing.T) {
	w := kit.NewWorld(t, kit.Self())
	h := newProcessTeam(startHub(t, w, "--open-registration", "--db", hubtest.Postgres(t)))
	for _, size := range []int{0, 1 << 20, 4<<20 + 1} {
		content := bytes.Repeat([]byte("0123456"), size/7+1)[:size]
		if got := h.owner.Do("GET "+h.upload(content).Get("url"), "").Body; got != string(content) {
			t.Errorf("%d bytes came back as %d", size, len(got))
		}
	}
}
