package instance

import (
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/protocol/commonly"
)

func (in *Instance) asUser(mux *http.ServeMux, pattern string, h handler) {
	in.handle(mux, pattern, func(r *http.Request) (int, any) {
		if bearer(r) != UserToken {
			return http.StatusUnauthorized, object{"msg": "Token is not valid"}
		}
		return h(r)
	})
}

func (in *Instance) routeUsers(mux *http.ServeMux) {
	in.handle(mux, "POST /api/auth/login", func(r *http.Request) (int, any) {
		if body[commonly.Credentials](r) != (commonly.Credentials{Email: Email, Password: Password}) {
			return http.StatusBadRequest, object{"error": "Invalid credentials"}
		}
		return http.StatusOK, object{"token": UserToken, "verified": true, "user": object{"id": "1", "username": "owner"}}
	})
	if in.era == New {
		in.routeDeviceLogin(mux)
	}
	in.asUser(mux, "GET /api/pods", func(*http.Request) (int, any) {
		list := []object{}
		for _, p := range in.pods {
			list = append(list, p.object())
		}
		return http.StatusOK, list
	})
	in.asUser(mux, "GET /api/pods/{pod}", func(r *http.Request) (int, any) {
		if p := in.pods[r.PathValue("pod")]; p != nil {
			return http.StatusOK, p.object()
		}
		return http.StatusNotFound, object{"msg": "Pod not found"}
	})
	in.asUser(mux, "POST /api/registry/publish", func(r *http.Request) (int, any) {
		in.agent(body[commonly.Publication](r).Manifest.Name)
		return http.StatusOK, object{"success": true}
	})
	in.asUser(mux, "POST /api/registry/install", in.install)
	in.asUser(mux, "POST /api/registry/pods/{pod}/agents/{name}/runtime-tokens", func(r *http.Request) (int, any) {
		a := in.agent(r.PathValue("name"))
		if !slices.Contains(a.pods, r.PathValue("pod")) {
			return notInstalled()
		}
		if a.token != "" && !body[struct{ Force bool }](r).Force {
			return http.StatusOK, object{"existing": true}
		}
		return http.StatusOK, object{"existing": false, "token": in.mint(a)}
	})
	in.asUser(mux, "DELETE /api/registry/agents/{name}/pods/{pod}", func(r *http.Request) (int, any) {
		a := in.agent(r.PathValue("name"))
		i := slices.Index(a.pods, r.PathValue("pod"))
		if i < 0 {
			return notInstalled()
		}
		a.pods = slices.Delete(a.pods, i, i+1)
		return http.StatusOK, object{"success": true}
	})
}

func notInstalled() (int, any) {
	return http.StatusNotFound, object{"error": "Agent not installed in this pod"}
}

func (in *Instance) install(r *http.Request) (int, any) {
	req := body[commonly.Install](r)
	a := in.agents[req.AgentName]
	switch {
	case a == nil:
		return http.StatusNotFound, object{"error": "Agent not found in registry"}
	case slices.Contains(a.pods, req.PodID):
		return http.StatusBadRequest, object{"error": "Agent already installed in this pod"}
	case req.InstanceID != "":
		a.instance = req.InstanceID
	case req.DisplayName != "" && req.DisplayName != a.name:
		a.instance = strings.ToLower(strings.ReplaceAll(req.DisplayName, " ", "-"))
	}
	a.join(req.PodID)
	a.environment = req.Config.Environment
	return http.StatusOK, object{"success": true, "installation": object{"agentName": a.name, "instanceId": a.instance, "status": "active"}}
}

// routeDeviceLogin plays a user who confirms after the first poll.
func (in *Instance) routeDeviceLogin(mux *http.ServeMux) {
	polls := 0
	in.handle(mux, "POST /api/auth/device/start", func(*http.Request) (int, any) {
		polls = 0
		return http.StatusCreated, object{"deviceCode": "device", "userCode": "ABCD-EFGH", "verifyUrl": in.URL + "/device", "expiresIn": 600, "interval": 1}
	})
	in.handle(mux, "POST /api/auth/device/poll", func(*http.Request) (int, any) {
		if polls++; polls == 1 {
			return http.StatusOK, object{"status": "authorization_pending"}
		}
		return http.StatusOK, object{"status": "authorized", "token": UserToken, "username": "owner", "userId": "1"}
	})
}
