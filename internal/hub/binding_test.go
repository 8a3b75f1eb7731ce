package hub_test

import (
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit/hubtest"
)

const assigned = "GET /api/agent-binding/assigned"

// bind has a daemon adopt alpha, and returns the seat's new client.
func bind(daemon hubtest.Client) hubtest.Client {
	daemon.Do("POST /api/agent-binding/adopt", alpha)
	return daemon.As(daemon.Do("POST /api/agent-binding/runtime-token", `{"agentName": "alpha", "rotate": true}`).Get("token"))
}

// holdAssigned asks for the list to be held until it differs from what it is now.
func (h team) holdAssigned(daemon hubtest.Client) <-chan hubtest.Reply {
	return h.hold(daemon, assigned+"?waitMs=50000&revision="+daemon.Do(assigned, "").Get("revision"))
}

func TestAHeldListEndsWithEachChangeToTheMachinesSeats(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		daemon, id, uuid := machine(h.owner, "one")
		patch := "PATCH /api/registry/pods/" + h.pod + "/agents/alpha"
		for _, step := range [][]string{
			{"POST /api/agent-binding/request", `{"agentName": " Alpha ", "machineId": "` + uuid + `"}`, "agents.0.state", "requested", "agents.0.podIds.0", h.pod, "agents.0.environment", ""},
			{patch, `{"config": {"environment": {"sandbox": {"mode": "workspace"}}}}`, "agents.0.environment.sandbox.mode", "workspace"},
			{patch, `{"config": {"environment": {"model": "m1"}}}`, "agents.0.environment.model", "m1", "agents.0.environment.sandbox.mode", "workspace"},
			{patch, `{"config": {"environment": {"version": 1}}}`, "agents.0.environment.model", "", "agents.0.environment.sandbox", ""},
			{patch, `{"config": {"runtime": {"adapter": "pi"}, "environment": null}}`, "agents.0.runtime.adapter", "pi", "agents.0.environment.sandbox", "", "agents.0.environment.version", "1"},
			{"DELETE /api/registry/agents/alpha/pods/" + h.pod, "", "agents.#", "0"},
			{"DELETE /api/machines/" + id, "", "message", "Daemon token revoked or unknown"},
		} {
			held := h.holdAssigned(daemon)
			h.owner.Do(step[0], step[1])
			expect(t, <-held, step[2:]...)
		}
	})
}

func TestASeatIsOnOneMachineAtATime(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		one, _, first := machine(h.owner, "one")
		two, id, second := machine(h.owner, "two")
		const place = `{"agentName": "alpha", "machineId": %q, "fromMachineId": %q}`
		h.owner.Do("POST /api/agent-binding/request", place, first, "")
		one.Refused(409, "Adopt the agent first", "POST /api/agent-binding/runtime-token", alpha)
		one.Do("POST /api/agent-binding/adopt", alpha)
		one.Refused(409, "token_exists", "POST /api/agent-binding/runtime-token", alpha)
		onFirst := bind(one)
		h.alpha.Refused(401, "Invalid agent token", poll, "")
		two.Refused(409, first, "POST /api/agent-binding/adopt", alpha)
		two.Refused(409, first, "POST /api/agent-binding/runtime-token", `{"agentName": "alpha", "rotate": true}`)
		h.owner.Refused(409, first, "POST /api/agent-binding/request", place, second, "")
		h.owner.Refused(409, "binding_changed", "POST /api/agent-binding/move", place, second, second)

		h.owner.Say(h.pod, "@alpha ping")
		expect(t, onFirst.Do(poll, ""), "events.#", "1")
		h.owner.Do("POST /api/agent-binding/move", place, second, first)
		onFirst.Refused(401, "Invalid agent token", "POST "+runtime+"/pods/"+h.pod+"/messages", `{"content": "late"}`)
		expect(t, one.Do(assigned, ""), "agents.#", "0")
		onSecond := bind(two)
		expect(t, onSecond.Do(poll, ""), "events.#", "1")

		h.owner.Do("DELETE /api/machines/"+id, "")
		onSecond.Refused(401, "Invalid agent token", poll, "")
	})
}

func TestHeartbeatsReplaceOrAddToTheLastReport(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		daemon, id, _ := machine(h.owner, "one")
		expect(t, h.owner.Do("GET /api/machines", ""), "machines.0.status", "offline")
		for _, step := range [][2]string{
			{`{"agents": [{"agentName": "alpha", "state": "running"}, {"agentName": "odd", "state": "dancing"}]}`, "1"},
			{`{"partial": true, "agents": [{"agentName": "beta", "state": "crashed"}]}`, "2"},
			{`{}`, "2"},
			{`{"agents": []}`, "0"},
		} {
			daemon.Do("POST /api/machines/"+id+"/heartbeat", step[0])
			expect(t, daemon.Do("GET /api/machines/me", ""), "machine.status", "online", "machine.agentStates.#", step[1])
		}
	})
}

func TestAnAgentRunsAsItsOldestInstallationSays(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		second := h.owner.Pod("Second")
		h.owner.Install(second, "alpha", "pi")
		expect(t, h.owner.Do("GET /api/registry/pods/"+second+"/agents/alpha", ""), "agent.runtime.adapter", "claude")
	})
}

func TestUninstallingFromAPodThatDoesNotExistIsNoSuccess(t *testing.T) {
	eachTeam(t, func(_ *testing.T, h team) {
		for _, pod := range []string{"typo", strings.Repeat("x", 9000)} { // more than PostgreSQL can notify of
			h.owner.Refused(404, "Pod not found", "DELETE /api/registry/agents/alpha/pods/"+pod, "")
		}
	})
}

func TestAdoptingASeatDoesNotMakeTheDaemonReadItsListAgain(t *testing.T) {
	eachTeam(t, func(t *testing.T, h team) {
		const request = `{"agentName": "alpha", "machineId": %q}`
		daemon, _, uuid := machine(h.owner, "one")
		h.owner.Do("POST /api/agent-binding/request", request, uuid)
		revision := daemon.Do(assigned, "").Get("revision")
		bind(daemon)
		expect(t, daemon.Do(assigned, ""), "agents.0.state", "bound", "revision", revision)

		h.owner.Do("POST /api/agent-binding/release", alpha)
		h.owner.Do("POST /api/agent-binding/request", request, uuid)
		if daemon.Do(assigned, "").Get("revision") == revision {
			t.Error("the revision hides that the seat must be adopted again")
		}
	})
}
