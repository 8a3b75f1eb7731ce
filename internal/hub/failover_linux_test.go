package hub_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

// balancer spreads requests over hubs. As real ones do, it fails the requests
// that a hub had when it died, and then leaves that hub out. It shows each
// successful reply to see.
func balancer(t *testing.T, hubs []*hubtest.Process, see func(route string, r hubtest.Reply)) string {
	var turn atomic.Int32
	var proxies []*httputil.ReverseProxy
	down := make([]atomic.Bool, len(hubs))
	for i, hub := range hubs {
		target, err := url.Parse(hub.Client().URL)
		must(t, err)
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) {
			if r.Context().Err() == nil {
				down[i].Store(true)
			}
			w.WriteHeader(http.StatusBadGateway)
		}
		proxy.ModifyResponse = func(resp *http.Response) error {
			body, err := io.ReadAll(resp.Body)
			if resp.Body = io.NopCloser(bytes.NewReader(body)); err == nil && resp.StatusCode == http.StatusOK {
				see(resp.Request.Method+" "+resp.Request.URL.Path, hubtest.Reply{Body: string(body)})
			}
			return err
		}
		proxies = append(proxies, proxy)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		i := int(turn.Add(1)) % len(hubs)
		if down[i].Load() {
			i = (i + 1) % len(hubs)
		}
		proxies[i].ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestEveryMentionIsAnsweredOnOneMachineWhenOneOfTwoHubsIsKilled(t *testing.T) {
	const seats, mentions = 6, 90
	db, w := hubtest.Postgres(t), kit.NewWorld(t, kit.Self())
	hubs := []*hubtest.Process{startHub(t, w, "--db", db, "--open-registration"), startHub(t, w, "--db", db, "--open-registration")}
	owner := hubs[1].Client().Register("owner")
	pod := owner.Pod("Demo")

	var worked sync.Map // of a seat and a machine that took its events or posted for it
	var answers atomic.Int32
	for _, name := range []string{"one", "two"} {
		front := balancer(t, hubs, func(route string, r hubtest.Reply) {
			if seat := r.Get("events.0.agentName") + r.Get("message.username"); seat != "" {
				worked.Store([2]string{seat, name}, true)
			}
			if strings.HasPrefix(route, "POST ") && strings.Contains(r.Get("message.content"), "question") {
				answers.Add(1)
			}
		})
		machine := kit.NewWorld(t, kit.Self())
		machine.Vars = []string{"COMMONLY_TOKEN=" + owner.Token}
		machine.Must("daemon", "register", "--instance", front, "--name", name)
		hubtest.Start(t, machine.Command("daemon", "run"))
	}
	machines := owner.Do("GET /api/machines", "")
	for i := range seats {
		seat := fmt.Sprint("seat-", i)
		owner.Install(pod, seat, "stub")
		var rivals sync.WaitGroup // each hub is asked at once to put it on another machine
		for h, hub := range hubs {
			c := hub.Client().As(owner.Token)
			rivals.Go(func() {
				c.Try("POST /api/agent-binding/request", `{"agentName": %q, "machineId": %q}`, seat, machines.Get(fmt.Sprint("machines.", (h+i)%2, ".machineId")))
			})
		}
		rivals.Wait()
	}

	people := hubtest.Client{T: t, URL: balancer(t, hubs, func(string, hubtest.Reply) {}), Token: owner.Token}
	var askers sync.WaitGroup
	defer askers.Wait()
	for asker := range 3 {
		askers.Go(func() {
			for i := asker; i < mentions; i += 3 {
				for try := 0; try < 5 && people.Try("POST /api/messages/"+pod, `{"content": "@seat-%d question %d"}`, i%seats, i).Status != http.StatusOK; try++ {
					continue
				}
			}
		})
	}
	kit.Eventually(t, "the first answers", func() bool { return answers.Load() >= mentions/6 })
	hubs[0].Stop(syscall.SIGKILL)
	t.Logf("killed a hub after %d of %d answers", answers.Load(), mentions)
	askers.Wait()

	kit.Eventually(t, "no open event", func() bool { return strings.Contains(owner.Do("GET /metrics", "").Body, "\nusher_hub_events_open 0\n") })
	kept := history(owner, pod)
	for i := range mentions {
		question := fmt.Sprintf("@seat-%d question %d", i%seats, i)
		if kept[question] == 0 || kept["stub: "+question] != kept[question] {
			t.Errorf("%q was asked %d times and answered %d times", question, kept[question], kept["stub: "+question])
		}
	}
	for i := range seats {
		_, one := worked.Load([2]string{fmt.Sprint("seat-", i), "one"})
		if _, two := worked.Load([2]string{fmt.Sprint("seat-", i), "two"}); one == two {
			t.Errorf("seat-%d ran on the first machine: %v, and on the second: %v", i, one, two)
		}
	}
}
