package commonly

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
)

// A User is an account.
type User struct {
	ID       string `json:"id"`
	Username string `json:"username"`
}

// Credentials is the request to log in with a password.
type Credentials struct {
	Email    string `json:"email"`
	Password string `json:"password"`
}

// A Session is the reply.
type Session struct {
	Token string `json:"token"`
	User  User   `json:"user"`
}

// Login needs no token.
func (c *Client) Login(ctx context.Context, credentials Credentials) (Session, error) {
	out, err := call[Session](ctx, c, http.MethodPost, "/api/auth/login", credentials)
	if err == nil && out.Token == "" {
		err = fmt.Errorf("log in: %w", ErrGarbage)
	}
	return out, err
}

// A DeviceRequest starts a login that the user confirms in a browser.
type DeviceRequest struct {
	ClientName    string `json:"clientName"`
	ClientVersion string `json:"clientVersion,omitempty"`
	Hostname      string `json:"hostname"`
}

// A DeviceCode is the reply. Its times are in seconds.
type DeviceCode struct {
	DeviceCode string `json:"deviceCode"`
	UserCode   string `json:"userCode,omitempty"`
	VerifyURL  string `json:"verifyUrl,omitempty"`
	ExpiresIn  int    `json:"expiresIn,omitempty"`
	Interval   int    `json:"interval,omitempty"`
}

// A DeviceStatus says how far that login has come.
type DeviceStatus struct {
	Status   string `json:"status"`
	Token    string `json:"token,omitempty"`
	Username string `json:"username,omitempty"`
	UserID   string `json:"userId,omitempty"`
}

// StartDeviceLogin gives status 404 on an old instance.
func (c *Client) StartDeviceLogin(ctx context.Context, r DeviceRequest) (DeviceCode, error) {
	return call[DeviceCode](ctx, c, http.MethodPost, "/api/auth/device/start", r)
}

// PollDeviceLogin asks whether the user has confirmed.
func (c *Client) PollDeviceLogin(ctx context.Context, deviceCode string) (DeviceStatus, error) {
	return call[DeviceStatus](ctx, c, http.MethodPost, "/api/auth/device/poll", DeviceCode{DeviceCode: deviceCode})
}

// A Pod is a chat room.
type Pod struct {
	ID   string `json:"_id"`
	Name string `json:"name"`
	Visibility
}

// Pod takes a user's token.
func (c *Client) Pod(ctx context.Context, id string) (Pod, error) {
	return call[Pod](ctx, c, http.MethodGet, Path("/api/pods/%s", id), nil)
}

// Pods lists a user's pods.
func (c *Client) Pods(ctx context.Context) ([]Pod, error) {
	return call[[]Pod](ctx, c, http.MethodGet, "/api/pods", nil)
}

// A Manifest describes an agent in the registry.
type Manifest struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	RuntimeType string `json:"runtimeType,omitempty"`
}

// A Publication is the request that adds an agent to the registry.
type Publication struct {
	Manifest    Manifest `json:"manifest"`
	DisplayName string   `json:"displayName,omitempty"`
}

// Publish takes a user's token.
func (c *Client) Publish(ctx context.Context, p Publication) error {
	return c.Do(ctx, http.MethodPost, "/api/registry/publish", p, nil)
}

// A Config is an installation's settings.
type Config struct {
	Runtime     *Runtime        `json:"runtime,omitempty"`
	Environment json.RawMessage `json:"environment,omitempty"`
}

// An Install is the request that adds an agent to a pod.
type Install struct {
	AgentName   string   `json:"agentName"`
	InstanceID  string   `json:"instanceId,omitempty"`
	PodID       string   `json:"podId"`
	DisplayName string   `json:"displayName,omitempty"`
	Version     string   `json:"version,omitempty"`
	Config      Config   `json:"config"`
	Scopes      []string `json:"scopes,omitempty"`
}

// Install takes a user's token, and returns the identity that the server chose.
func (c *Client) Install(ctx context.Context, r Install) (Identity, error) {
	out, err := call[struct{ Installation Identity }](ctx, c, http.MethodPost, "/api/registry/install", r)
	return out.Installation, err
}

// Uninstall takes a user's token.
func (c *Client) Uninstall(ctx context.Context, id Identity, podID string) error {
	path := Path("/api/registry/agents/%s/pods/%s", id.AgentName, podID) + "?instanceId=" + url.QueryEscape(id.InstanceID)
	return c.Do(ctx, http.MethodDelete, path, nil, nil)
}

// MintToken takes a user's token, and makes a new one for an installed agent.
func (c *Client) MintToken(ctx context.Context, id Identity, podID string) (string, error) {
	return c.mint(ctx, Path("/api/registry/pods/%s/agents/%s/runtime-tokens", podID, id.AgentName), struct {
		InstanceID string `json:"instanceId"`
		Force      bool   `json:"force"`
	}{id.InstanceID, true})
}
