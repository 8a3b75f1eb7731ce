package instance

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
)

type agent struct {
	name, instance string
	token          string
	mints          int
	pods           []string
	memory         string
	environment    json.RawMessage
	answers        []string
	events         []*event
	arrived        signal
}

func (in *Instance) agent(name string) *agent {
	if in.agents[name] == nil {
		in.agents[name] = &agent{name: name, instance: commonly.DefaultInstance}
	}
	return in.agents[name]
}

func (a *agent) join(podID string) {
	if !slices.Contains(a.pods, podID) {
		a.pods = append(a.pods, podID)
	}
}

func (in *Instance) mint(a *agent) string {
	if in.era != Old { // there, older tokens go on working
		delete(in.tokens, a.token)
		a.arrived.wake()
	}
	a.mints++
	a.token = "cm_agent_made_up_" + in.newID()
	in.tokens[a.token] = a
	return a.token
}

// Install puts an agent in a pod, and returns its token.
func (in *Instance) Install(podID, name string) string {
	defer in.lock()()
	a := in.agent(name)
	a.join(podID)
	if a.token == "" {
		in.mint(a)
	}
	return a.token
}

// An Agent is what the instance knows of one.
type Agent struct {
	Token       string
	Mints       int
	Pods        []string
	Environment string   // as it was installed
	Answers     []string // to questions and under feed posts
}

// Agent looks one up.
func (in *Instance) Agent(name string) Agent {
	defer in.lock()()
	a := in.agent(name)
	return Agent{a.token, a.mints, slices.Clone(a.pods), string(a.environment), slices.Clone(a.answers)}
}

// Revoke makes an agent's token invalid.
func (in *Instance) Revoke(name string) {
	defer in.lock()()
	a := in.agent(name)
	delete(in.tokens, a.token)
	a.arrived.wake()
}

// SetMemory sets an agent's long-term memory.
func (in *Instance) SetMemory(name, content string) {
	defer in.lock()()
	in.agent(name).memory = content
}

// Claim gives a message to an agent, or with no name to nobody.
func (in *Instance) Claim(messageID, name string) {
	defer in.lock()()
	in.claims[messageID] = name
}

// Claimant returns who holds a message.
func (in *Instance) Claimant(messageID string) string {
	defer in.lock()()
	return in.claims[messageID]
}

func (in *Instance) routeAgents(mux *http.ServeMux) {
	route := func(method, path string, h func(*http.Request, *agent) (int, any)) {
		in.handle(mux, fmt.Sprintf("%s %s%s", method, commonly.RuntimePrefix, path), func(r *http.Request) (int, any) {
			if a := in.tokens[bearer(r)]; a != nil {
				return h(r, a)
			}
			return invalidToken()
		})
	}
	inPod := func(method, path string, h func(*http.Request, *agent, *pod) (int, any)) {
		route(method, "/pods/{pod}"+path, func(r *http.Request, a *agent) (int, any) {
			if !slices.Contains(a.pods, r.PathValue("pod")) {
				return http.StatusForbidden, object{"message": "Agent token not authorized for this pod"}
			}
			return h(r, a, in.pods[r.PathValue("pod")])
		})
	}
	inPod("GET", "/messages", in.messages)
	inPod("POST", "/messages", in.post)
	inPod("POST", "/uploads", in.upload)
	route("GET", "/installations", in.installations)
	route("GET", "/events", in.poll)
	route("POST", "/events/{id}/ack", in.ack)
	if in.era != Old {
		route("POST", "/events/renew", func(*http.Request, *agent) (int, any) { return http.StatusOK, object{"renewed": []string{}} })
		route("POST", "/events/release", in.release)
	}
	route("POST", "/messages/{id}/claim", func(r *http.Request, a *agent) (int, any) {
		if body[commonly.ClaimRequest](r).PodID == "" {
			return http.StatusBadRequest, object{"error": "agentName and podId are required"}
		}
		holder := cmp.Or(in.claims[r.PathValue("id")], a.name)
		in.claims[r.PathValue("id")] = holder
		return http.StatusOK, object{"claimed": holder == a.name, "claimedBy": holder, "instanceId": a.instance}
	})
	route("DELETE", "/messages/{id}/claim", func(r *http.Request, a *agent) (int, any) {
		held := in.claims[r.PathValue("id")] == a.name
		if held {
			delete(in.claims, r.PathValue("id"))
		}
		return http.StatusOK, object{"released": held}
	})
	route("GET", "/memory", func(_ *http.Request, a *agent) (int, any) {
		if a.memory == "" {
			return http.StatusOK, object{"content": ""}
		}
		return http.StatusOK, object{"content": a.memory, "sections": object{"long_term": object{"content": a.memory}}, "schemaVersion": 2}
	})
	answer := func(r *http.Request, a *agent) (int, any) {
		a.answers = append(a.answers, r.PathValue("id")+": "+body[commonly.Post](r).Content)
		return http.StatusOK, object{"ok": true, "success": true}
	}
	route("POST", "/asks/{id}/respond", answer)
	route("POST", "/threads/{id}/comments", answer)
}

func invalidToken() (int, any) {
	return http.StatusUnauthorized, object{"message": "Invalid agent token"}
}

func (in *Instance) installations(_ *http.Request, a *agent) (int, any) {
	list := []object{}
	for _, id := range a.pods {
		p := in.pods[id]
		item := object{"podId": id, "podName": p.name, "podType": "team", "instanceId": a.instance, "status": "active", "type": "installation"}
		if in.era != Old {
			item["publicRead"], item["communityListed"], item["joinPolicy"] = p.public, p.public, "open"
		}
		list = append(list, item)
	}
	return http.StatusOK, object{"agentName": a.name, "instanceId": a.instance, "installations": list}
}
