package commonly_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/test/kit/instance"
)

const token = "cm_agent_made_up_secret"

func client(t *testing.T, url, token string) *commonly.Client {
	t.Helper()
	c, err := commonly.New(url, token)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func serve(t *testing.T, h http.HandlerFunc) *commonly.Client {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return client(t, server.URL, token)
}

func replying(t *testing.T, status int, body string) *commonly.Client {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestAddressesThatCouldCarryASecretAreRefused(t *testing.T) {
	for _, address := range []string{"", "example.com", "ftp://example.com", "https://a:secret@example.com", "https://example.com/?secret", "https://example.com#secret"} {
		if _, err := commonly.New(address, ""); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestErrorTextIsFoundWhereverARoutePutsIt(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":"one"}`: "400 one", `{"msg":"two"}`: "400 two", `{"message":"three","code":"c"}`: "400 three (c)",
		`<html>`: "400 Bad Request", `{"message":"a\n\u001b[2Jb"}`: "400 a [2Jb",
	} {
		err := replying(t, http.StatusBadRequest, body).Do(t.Context(), http.MethodGet, "/x", nil, nil)
		if got := commonly.AsError(err).Error(); got != want || commonly.Temporary(err) {
			t.Errorf("%s: got %q, want %q and permanent", body, got, want)
		}
	}
}

func TestAnEchoedTokenReachesNoErrorOrReply(t *testing.T) {
	err := replying(t, http.StatusUnauthorized, `{"message":"bad `+token+`"}`).Do(t.Context(), http.MethodGet, "/x", nil, nil)
	if text := fmt.Sprint(err, string(commonly.AsError(err).Body)); strings.Contains(text, token) || !strings.Contains(text, "bad [token]") {
		t.Errorf("error: %s", text)
	}
	memory, err := replying(t, http.StatusOK, `{"sections":{"long_term":{"content":"`+token+`"}}}`).LongTermMemory(t.Context())
	if memory != "[token]" {
		t.Errorf("memory: %q, %v", memory, err)
	}
}

func TestRedirectsStayWithinTheOrigin(t *testing.T) {
	var reached atomic.Bool
	other := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/away":
			http.Redirect(w, r, other.URL()+"/?"+token, http.StatusTemporaryRedirect)
		case "/moved":
			http.Redirect(w, r, "/here", http.StatusTemporaryRedirect)
		}
	})
	if err := c.Do(t.Context(), http.MethodGet, "/moved", nil, nil); err != nil {
		t.Errorf("within the origin: %v", err)
	}
	err := c.Do(t.Context(), http.MethodGet, "/away", nil, nil)
	if err == nil || reached.Load() || !strings.Contains(err.Error(), "another origin") || strings.Contains(err.Error(), token) {
		t.Errorf("reached: %v, error: %v", reached.Load(), err)
	}
}

func TestAnEndlessReplyIsCutOff(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for chunk := make([]byte, 1<<20); ; {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	})
	if _, err := c.Poll(t.Context(), 1, 0); err == nil || !strings.Contains(err.Error(), "limit of 16 MiB") {
		t.Fatal(err)
	}
}

func TestRetryAfterIsReadAndCapped(t *testing.T) {
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "999999": 10 * time.Minute, "-1": 0, "Fri, 01 Jan 2100 00:00:00 GMT": 10 * time.Minute} {
		_, err := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		}).Poll(t.Context(), 1, 0)
		if got := commonly.AsError(err).RetryAfter; got != want || !commonly.Temporary(err) {
			t.Errorf("%s: got %v, want %v and temporary", header, got, want)
		}
	}
}

func TestAnIDCannotChooseAnotherRoute(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if want := commonly.RuntimePrefix + "/pods/a%2F..%3Fb/messages"; r.URL.EscapedPath() != want {
			t.Errorf("requested %s", r.URL)
		}
		_, _ = io.WriteString(w, "{}")
	})
	for id, valid := range map[string]bool{"a/..?b": true, "..": false, "": false} {
		if _, err := c.Messages(t.Context(), id, 1); (err == nil) != valid {
			t.Errorf("%q: %v", id, err)
		}
	}
}

func TestGarbageIsNotAnEmptyList(t *testing.T) {
	for _, body := range []string{"", "{}", "null", "[]", "<html>", `{"agents":null,"events":null}`, `{"agents":1,"events":1}`} {
		c := replying(t, http.StatusOK, body)
		_, rowsErr := c.Assigned(t.Context(), "", 0)
		_, eventsErr := c.Poll(t.Context(), 1, 0)
		_, podsErr := c.Installations(t.Context())
		_, postErr := c.Post(t.Context(), "pod", commonly.Post{})
		for _, err := range []error{rowsErr, eventsErr, podsErr, postErr} {
			if !errors.Is(err, commonly.ErrGarbage) {
				t.Errorf("%q: %v", body, err)
			}
		}
	}
}

func TestOneMalformedItemKeepsItsNameAndItsNeighbours(t *testing.T) {
	c := replying(t, http.StatusOK, `{"agents":[{"reconnectRequestedAt":"soon","agentName":"bad"},{"agentName":"good"}],
		"events":[{"createdAt":7,"_id":"bad","payload":{"deliveryId":"d"}},{"_id":"good","payload":{"messageId":7}}]}`)
	list, err := c.Assigned(t.Context(), "", 0)
	if rows := list.Agents; err != nil || rows[0].Malformed == nil || rows[0].AgentName != "bad" || rows[1].Malformed != nil {
		t.Errorf("%+v, %v", list, err)
	}
	events, err := c.Poll(t.Context(), 2, 0)
	if err != nil || events[0].Malformed == nil || events[0].ID != "bad" || events[0].Payload.DeliveryID != "d" || events[1].Payload.MessageID != "7" {
		t.Errorf("%+v, %v", events, err)
	}
}

func TestASuccessfulStatusIsNotAlwaysAPost(t *testing.T) {
	in := instance.Start(t, instance.Old)
	c := client(t, in.URL, in.Install(in.Pod, "alpha"))
	for _, step := range []struct{ content, reason string }{
		{"one", ""}, {"one", "duplicate_recent"}, {"NO_REPLY", "silent_or_empty"}, {"two", ""}, {"three", ""}, {"four", "consecutive_run_cap"},
	} {
		reply, err := c.Post(t.Context(), in.Pod, commonly.Post{Content: step.content})
		if err != nil || reply.Reason != step.reason || reply.Posted() != (step.reason == "") {
			t.Errorf("%s: %+v, %v", step.content, reply, err)
		}
	}
}

func TestOnlyTheHubIsAskedToHoldTheList(t *testing.T) {
	for era, hub := range map[instance.Era]bool{instance.New: false, instance.Hub: true} {
		in := instance.Start(t, era)
		c := client(t, in.URL, instance.DaemonToken)
		first, err := c.Assigned(t.Context(), "", time.Minute)
		if err != nil || c.IsHub() != hub {
			t.Fatalf("%s: hub %v, %v", era, c.IsHub(), err)
		}
		go in.Assign("alpha", "{}")
		if next, err := c.Assigned(t.Context(), first.Revision, time.Minute); err != nil || hub && len(next.Agents) != 1 {
			t.Errorf("%s: %+v, %v", era, next, err)
		}
	}
}

func FuzzItemsNeverLoseTheirList(f *testing.F) {
	for _, seed := range []string{`{"_id":"1","payload":{"messageId":7}}`, `{"agentName":1}`, `null`, `[]`, `{"createdAt":"x"}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, item string) {
		if !json.Valid([]byte("[["+item+"]]")) || !json.Valid([]byte(item)) {
			t.Skip()
		}
		var both struct {
			commonly.Events
			commonly.Assigned
		}
		err := json.Unmarshal(fmt.Appendf(nil, `{"events":[%s,{"_id":"e"}],"agents":[%[1]s,{"agentName":"a"}]}`, item), &both)
		if err != nil || both.Events.Events[1].ID != "e" || both.Agents[1].AgentName != "a" {
			t.Fatalf("%+v, %v", both, err)
		}
	})
}
