package instance

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/usher/usher/internal/protocol/commonly"
)

type row struct {
	name      string
	fields    map[string]json.RawMessage
	bound     bool
	elsewhere bool
}

// Assign asks the machine to run an agent in the first pod. Fields is a JSON
// object whose keys replace or add to those of the row, whatever they hold.
func (in *Instance) Assign(name, fields string) {
	defer in.lock()()
	r := in.row(name)
	if r == nil {
		in.rows = append(in.rows, row{name: name})
		r = &in.rows[len(in.rows)-1]
	}
	r.fields = nil
	if err := json.Unmarshal([]byte(fields), &r.fields); err != nil {
		panic("instance: the fields are not a JSON object: " + err.Error())
	}
	in.agent(name).join(in.Pod)
	in.listChanged()
}

// Unassign takes an agent off the machine's list.
func (in *Instance) Unassign(name string) {
	defer in.lock()()
	in.rows = slices.DeleteFunc(in.rows, func(r row) bool { return r.name == name })
	in.listChanged()
}

// BindElsewhere gives an agent to another machine, and leaves a stale request
// on this one's list.
func (in *Instance) BindElsewhere(name string) {
	defer in.lock()()
	r := in.row(name)
	r.bound, r.elsewhere = false, true
	in.listChanged()
}

// State returns what the last heartbeat said of an agent.
func (in *Instance) State(name string) commonly.SeatState {
	defer in.lock()()
	return in.states[name]
}

func (in *Instance) row(name string) *row {
	if i := slices.IndexFunc(in.rows, func(r row) bool { return r.name == name }); i >= 0 {
		return &in.rows[i]
	}
	return nil
}

func (in *Instance) listChanged() {
	in.revision++
	in.rowsMoved.wake()
}

func (in *Instance) routeMachines(mux *http.ServeMux) {
	machine := object{"id": MachineID, "machineId": "00000000-0000-4000-8000-00000000aaaa", "name": "machine"}
	in.asUser(mux, "POST /api/machines", func(r *http.Request) (int, any) {
		machine["name"] = body[commonly.MachineRequest](r).Name
		return http.StatusCreated, object{"machine": machine, "daemonToken": DaemonToken}
	})
	in.asUser(mux, "DELETE /api/machines/"+MachineID, func(*http.Request) (int, any) { return http.StatusOK, object{"success": true} })
	route := func(pattern string, h handler) {
		in.handle(mux, pattern, func(r *http.Request) (int, any) {
			if bearer(r) != DaemonToken {
				return http.StatusUnauthorized, object{"message": "Daemon token revoked or unknown"}
			}
			return h(r)
		})
	}
	route("POST /api/machines/"+MachineID+"/heartbeat", func(r *http.Request) (int, any) {
		beat := body[commonly.Heartbeat](r)
		if beat.Agents != nil && (!beat.Partial || in.era != Hub) {
			clear(in.states)
		}
		for _, state := range beat.Agents {
			in.states[state.AgentName] = state
		}
		return http.StatusOK, object{"machine": machine}
	})
	route("GET /api/agent-binding/assigned", in.assigned)
	boundElsewhere := object{"message": "Agent is bound to another machine", "boundTo": "another"}
	route("POST /api/agent-binding/adopt", func(r *http.Request) (int, any) {
		row := in.row(body[commonly.Identity](r).AgentName)
		if row == nil || row.elsewhere {
			return http.StatusConflict, boundElsewhere
		}
		row.bound = true
		in.listChanged()
		return http.StatusOK, object{"adopted": true}
	})
	route("POST /api/agent-binding/runtime-token", func(r *http.Request) (int, any) {
		req := body[commonly.TokenRequest](r)
		if row := in.row(req.AgentName); row == nil || !row.bound {
			return http.StatusConflict, boundElsewhere
		}
		a := in.agent(req.AgentName)
		if a.token != "" && !req.Rotate {
			return http.StatusConflict, object{"code": "token_exists", "message": "A token exists"}
		}
		return http.StatusCreated, object{"token": in.mint(a), "rotated": req.Rotate}
	})
}

func (in *Instance) assigned(r *http.Request) (int, any) {
	if in.era != Hub && r.URL.RawQuery != "" {
		return http.StatusBadRequest, object{"code": "unsupported_query_parameters"}
	}
	if r.URL.Query().Get("revision") == strconv.Itoa(in.revision) {
		in.hold(r, &in.rowsMoved)
	}
	list := []object{}
	for _, row := range in.rows {
		item := object{"agentName": row.name, "instanceId": commonly.DefaultInstance, "state": "requested", "podIds": in.agent(row.name).pods, "runtime": nil}
		if row.bound {
			item["state"] = "bound"
		}
		for key, value := range row.fields {
			item[key] = value
		}
		list = append(list, item)
	}
	if in.era == Hub {
		return http.StatusOK, object{"agents": list, "revision": strconv.Itoa(in.revision)}
	}
	return http.StatusOK, object{"agents": list}
}
