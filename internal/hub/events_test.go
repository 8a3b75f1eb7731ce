package hub_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/test/kit/hubtest"
)

const (
	poll     = "GET " + runtime + "/events?limit=50"
	longPoll = poll + "&waitMs=50000"
)

func delivery(r hubtest.Reply) string {
	return fmt.Sprintf(`{"eventId": %q, "deliveryId": %q}`, r.Get("events.0._id"), r.Get("events.0.payload.deliveryId"))
}

func ack(r hubtest.Reply) (route, body string) {
	return "POST " + runtime + "/events/" + r.Get("events.0._id") + "/ack", delivery(r)
}

func TestAHeldPollEndsWithAMentionOrWithItsToken(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		held := h.hold(h.alpha, longPoll)
		h.owner.Say(h.pod, "nothing for the agent")
		id := h.owner.Say(h.pod, "@Alpha, are you there?")
		expect(t, <-held, "events.#", "1", "events.0.payload.messageId", id, "events.0.payload.senderIsHuman", "true")

		held = h.hold(h.alpha, longPoll)
		fresh := h.As(h.owner.Do("POST /api/registry/pods/"+h.pod+"/agents/alpha/runtime-tokens", `{"force": true}`).Get("token"))
		expect(t, <-held, "message", "Invalid agent token")
		expect(t, fresh.Do(poll, ""), "events.0.payload.messageId", id, "events.0.attempts", "2")
	})
}

func TestAnUnfinishedEventComesBackWhenItsLeaseEnds(t *testing.T) {
	hubtest.EachDatabase(t, func(t *testing.T, db string) {
		h := newTeam(t, db, core.Config{Lease: 50 * time.Millisecond})
		h.owner.Say(h.pod, "@alpha ping")
		first, second := h.alpha.Do(poll, ""), h.alpha.Do(longPoll, "")
		expect(t, second, "events.0._id", first.Get("events.0._id"), "events.0.attempts", "2")
		route, body := ack(first)
		h.alpha.Refused(409, "stale_delivery", route, body)
		h.alpha.Do(ack(second))
		h.alpha.Do(ack(second))
		expect(t, h.alpha.Do(poll+"&idle=1", ""), "events.#", "0", "inboxCount", "0")
	})
}

func TestAnEventComesBackAtOnceWhenItsRunnerNoLongerHoldsIt(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		h.owner.Say(h.pod, "@alpha ping")
		first := h.alpha.Do(poll, "")
		expect(t, h.alpha.Do("POST "+runtime+"/events/renew", `{"events": [%s]}`, delivery(first)), "renewed.#", "1")
		expect(t, h.alpha.Do(poll, ""), "events.#", "0")
		expect(t, h.alpha.Do("POST "+runtime+"/events/release", `{"events": [%s]}`, delivery(first)), "released.#", "1")
		expect(t, h.alpha.Do(poll, ""), "events.0.attempts", "1")
		expect(t, h.alpha.Do(poll+"&idle=1", ""), "events.0.attempts", "2")
	})
}

func TestWhoAMessageReaches(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		const install = `{"agentName": %q, "instanceId": %q, "podId": %q, "config": {"runtime": {"runtimeType": "webhook"}}}`
		h.owner.Do("POST /api/registry/install", install, "alpha", "two", h.pod)
		h.owner.Do("POST /api/registry/install", install, "@team/eps", "", h.pod)
		h.owner.Agent(h.owner.Pod("Other"), "elsewhere")
		for text, want := range map[string]string{
			"@alpha @ALPHA": "1", "(@alpha-two)": "1", "@two": "1", "@team/eps": "1", "@alpha/@alpha-two": "2",
			"me@alpha.example": "0", "@alphabet": "0", "@default": "0", "@elsewhere": "0",
		} {
			if got := h.owner.Do("POST /api/messages/"+h.pod, `{"content": %q}`, text).Get("agentDelivery.enqueued"); got != want {
				t.Errorf("%q reached %s agents, want %s", text, got, want)
			}
		}
		expect(t, h.owner.Do("GET /api/registry/pods/"+h.pod+"/agents/@team%2Feps", ""), "agent.name", "@team/eps")
		said := h.alpha.Do("POST "+runtime+"/pods/"+h.pod+"/messages", `{"content": "done"}`).Get("message.id")
		expect(t, h.owner.Do("POST /api/messages/"+h.pod, `{"content": "why?", "replyToMessageId": %s}`, said), "agentDelivery.enqueued", "1")
		h.owner.Do("PATCH /api/registry/pods/"+h.pod+"/agents/alpha", `{"status": "paused"}`)
		expect(t, h.owner.Do("POST /api/messages/"+h.pod, `{"content": "@alpha"}`), "agentDelivery.enqueued", "0")
	})
}

func TestAgentsCannotKeepEachOtherTalking(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		beta := h.owner.Agent(h.pod, "beta")
		for i := range 10 {
			h.alpha.Do("POST "+runtime+"/pods/"+h.pod+"/messages", `{"content": "@beta @alpha %d"}`, i)
			beta.Do("POST "+runtime+"/pods/"+h.pod+"/messages", `{"content": "%d"}`, i)
		}
		expect(t, beta.Do(poll, ""), "events.#", "4", "events.0.payload.senderIsHuman", "false")
		expect(t, h.alpha.Do(poll, ""), "events.#", "0")
	})
}

func TestABacklogIsAnsweredInFullAndARetryOnlyOnce(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		for range 6 {
			h.owner.Say(h.pod, "@alpha ping")
		}
		for range 6 {
			event := h.alpha.Do("GET "+runtime+"/events?limit=1", "")
			post := fmt.Sprintf(`{"content": "pong", "replyToMessageId": %q}`, event.Get("events.0.payload.messageId"))
			expect(t, h.alpha.Do("POST "+runtime+"/pods/"+h.pod+"/messages", post), "message.content", "pong")
			expect(t, h.alpha.Do("POST "+runtime+"/pods/"+h.pod+"/messages", post), "reason", "duplicate_recent")
			h.alpha.Do(ack(event))
		}
	})
}

func TestMemoryMergesByKeyAndKeepsItsBounds(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		const sync, get = "POST " + runtime + "/memory/sync", "GET " + runtime + "/memory"
		h.alpha.Do(sync, `{"mode": "patch", "sections": {"soul": {"content": "kind"}, "daily": [{"date": "1", "content": "old"}, {"date": "2"}]}}`)
		const again = `{"mode": "patch", "sections": {"daily": [{"date": "1", "content": "new"}]}}`
		h.alpha.Do(sync, again)
		expect(t, h.alpha.Do(sync, again), "deduped", "true")
		h.alpha.Refused(400, "unknown section: zzz", sync, `{"mode": "patch", "sections": {"soul": {"content": "lost"}, "zzz": {}}}`)
		expect(t, h.alpha.Do(get, ""), "sections.soul.content", "kind", "sections.daily.#", "2", "sections.daily.0.content", "new")
		for i := range 41 {
			h.alpha.Do(sync, `{"mode": "patch", "sections": {"cycles": {"append": {"content": "%d"}}}}`, i)
		}
		big := strings.Repeat("x", 600<<10)
		h.alpha.Do(sync, `{"mode": "full", "sections": {"shared": {"content": %q}}}`, big)
		h.alpha.Refused(400, "limit of 1 MiB", "PUT "+runtime+"/memory", `{"content": %q}`, big)
		expect(t, h.alpha.Do(get, ""), "sections.soul", "", "sections.cycles.entries.#", "40", "sections.cycles.entries.0.content", "40")
	})
}
