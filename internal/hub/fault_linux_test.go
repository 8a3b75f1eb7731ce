package hub_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// history returns how often each text is in a pod's last 500 messages.
func history(owner hubtest.Client, pod string) map[string]int {
	counts := make(map[string]int)
	messages, _ := owner.Do("GET /api/messages/"+pod+"?limit=500", "").Value("").([]any)
	for _, m := range messages {
		counts[m.(map[string]any)["content"].(string)]++
	}
	return counts
}

func TestNothingAcknowledgedIsLostToKill9(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		w := kit.NewWorld(t, kit.Self())
		hub := startHub(t, w, "--db", db, "--open-registration")
		owner := hub.Client().Register("owner")
		pod := owner.Pod("Demo")
		agent := owner.Agent(pod, "alpha")
		for round := range 6 {
			var posted, acked sync.Map // texts; event ids
			var count atomic.Int32
			var clients sync.WaitGroup
			for writer := range 3 {
				clients.Go(func() {
					for i := range 150 {
						text := fmt.Sprintf("@alpha %d.%d.%d", round, writer, i)
						if owner.Try("POST /api/messages/"+pod, `{"content": %q}`, text).Status != http.StatusOK {
							return
						}
						posted.Store(text, true)
						count.Add(1)
					}
				})
			}
			delivered := make(map[string]bool) // texts
			work := func(route string) bool {
				r := agent.Try("GET "+runtime+"/events?idle=1&limit=1"+route, "")
				id := r.Get("events.0._id")
				if _, again := acked.Load(id); again {
					t.Errorf("the event %s came back after its ack", id)
				}
				_, text, _ := strings.Cut(r.Get("events.0.payload.content"), "\n\n")
				if delivered[text] = true; id == "" || agent.Try(ack(r)).Status != http.StatusOK {
					return false
				}
				acked.Store(id, true)
				return true
			}
			clients.Go(func() {
				for work("&waitMs=50000") {
					continue
				}
			})
			moment := 1 + rand.Int32N(40)
			kit.Eventually(t, "some posts", func() bool { return count.Load() >= moment })
			time.Sleep(rand.N(3 * time.Millisecond))
			hub.Stop(syscall.SIGKILL)
			clients.Wait()

			hub = startHub(t, w, "--db", db)
			owner.URL, agent.URL = hub.Client().URL, hub.Client().URL
			for work("") {
				continue
			}
			kept := history(owner, pod)
			for text := range posted.Range {
				if kept[text.(string)] != 1 || !delivered[text.(string)] {
					t.Errorf("%q is kept %d times; delivered: %v", text, kept[text.(string)], delivered[text.(string)])
				}
			}
		}
	})
}

func TestAFullDiskRefusesWritesLosesNothingAndRecovers(t *testing.T) {
	disk := newSmallDisk(t)
	disk.leave(1 << 20)
	hub := disk.startHub()
	owner := hub.Client().Register("owner")
	pod := owner.Pod("Demo")

	var said []string
	for {
		text := fmt.Sprint(len(said), strings.Repeat(" filler", 1000))
		if r := owner.Try("POST /api/messages/"+pod, `{"content": %q}`, text); r.Status != http.StatusOK {
			expect(t, r, "code", "disk_full")
			break
		}
		said = append(said, text)
	}
	if kept := history(owner, pod); len(kept) != len(said) || len(said) == 0 {
		t.Fatalf("%d messages were acknowledged, and %d can be read", len(said), len(kept))
	}

	disk.free()
	owner.Say(pod, "there is room again")
	kept := history(owner, pod)
	for _, text := range append(said, "there is room again") {
		if kept[text] != 1 {
			t.Errorf("lost %.20q", text)
		}
	}
}
