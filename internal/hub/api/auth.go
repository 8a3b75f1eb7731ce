package api

import (
	"net/http"

	"github.com/usher/usher/internal/hub/core"
	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
)

func register(r *request, body core.Registration) (any, error) {
	_, err := r.hub.Register(r.Context(), r.RemoteAddr, body)
	r.status = http.StatusCreated
	return struct {
		Message string `json:"message"`
	}{"Registered; you can log in now"}, err
}

func login(r *request, body commonly.Credentials) (any, error) {
	u, err := r.hub.Login(r.Context(), r.RemoteAddr, body.Email, body.Password)
	if err != nil {
		return nil, err
	}
	type account struct {
		commonly.User
		Email string `json:"email"`
		Role  string `json:"role"`
	}
	reply := struct {
		Token    string  `json:"token"`
		Verified bool    `json:"verified"` // the hub sends no mail, so there is nothing to wait for
		User     account `json:"user"`
	}{Verified: true, User: account{commonly.User{ID: u.ID, Username: u.Name}, u.Email, "user"}}
	if u.Admin {
		reply.User.Role = "admin"
	}
	reply.Token, err = r.hub.SignIn(r.Context(), u, store.LoginToken, "Password login", core.SessionLife)
	return reply, err
}

func refresh(r *request) (any, error) {
	token, err := r.hub.Refresh(r.Context(), r.caller)
	return struct {
		Token string `json:"token"`
	}{token}, err
}

func startDeviceLogin(r *request, body commonly.DeviceRequest) (any, error) {
	code, err := r.hub.StartDeviceLogin(r.Context(), r.RemoteAddr, body)
	code.VerifyURL = r.hub.URL(r.Request) + "/device"
	r.status = http.StatusCreated
	return code, err
}

func pollDeviceLogin(r *request, body commonly.DeviceCode) (any, error) {
	return r.hub.PollDeviceLogin(r.Context(), body.DeviceCode)
}

type deviceDecision struct {
	UserCode string `json:"userCode"`
	Decision string `json:"decision"`
}

func decideDeviceLogin(r *request, body deviceDecision) (any, error) {
	d, err := r.hub.DecideDeviceLogin(r.Context(), r.caller, body.UserCode, body.Decision)
	return struct {
		Status  string                 `json:"status"`
		Request commonly.DeviceRequest `json:"request"`
	}{d.Status, commonly.DeviceRequest{ClientName: d.Client, Hostname: d.Hostname}}, err
}
