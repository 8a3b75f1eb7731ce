package hubtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// Password is that of every account that Register makes.
const Password = "made-up-password"

// A Client calls a hub with one token. It uses none of the hub's wire types, so
// tests see what any client would.
type Client struct {
	T          testing.TB
	URL, Token string
}

// A Reply is what came back. Its Status is 0 if nothing did.
type Reply struct {
	Status int
	Header http.Header
	Body   string
}

// As returns a client of the same hub with another token.
func (c Client) As(token string) Client { return Client{c.T, c.URL, token} }

// Try calls a route such as "POST /api/pods". The body is a format for args.
func (c Client) Try(route, body string, args ...any) Reply {
	if len(args) > 0 {
		body = fmt.Sprintf(body, args...)
	}
	return c.Send(route, "application/json", strings.NewReader(body))
}

// Send is Try for any body.
func (c Client) Send(route, contentType string, body io.Reader) Reply {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	req.Header.Set("Content-Type", contentType)
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return Reply{resp.StatusCode, resp.Header, string(data)}
}

// Do is Try for a call that must succeed.
func (c Client) Do(route, body string, args ...any) Reply {
	c.T.Helper()
	r := c.Try(route, body, args...)
	if r.Status/100 != 2 {
		c.T.Fatalf("%s: %d %s", route, r.Status, r.Body)
	}
	return r
}

// Refused is Try for a call that must get that status, with those words in its body.
func (c Client) Refused(status int, words, route, body string, args ...any) {
	c.T.Helper()
	if r := c.Try(route, body, args...); r.Status != status || !strings.Contains(r.Body, words) {
		c.T.Errorf("%s: got %d %.300s, want %d with %q", route, r.Status, r.Body, status, words)
	}
}

// Value returns what a path such as "events.0.type" leads to, or nil. A last
// step of "#" is the length of a list.
func (r Reply) Value(path string) (v any) {
	if json.Unmarshal([]byte(r.Body), &v) != nil {
		return nil
	}
	for step := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '.' }) {
		list, isList := v.([]any)
		object, _ := v.(map[string]any)
		if i, err := strconv.Atoi(step); err == nil && i < len(list) {
			v = list[i]
		} else if step == "#" && isList {
			v = float64(len(list))
		} else {
			v = object[step]
		}
	}
	return v
}

// Get returns that value as text, which is empty for none.
func (r Reply) Get(path string) string {
	if v := r.Value(path); v != nil {
		return fmt.Sprint(v)
	}
	return ""
}

// Register makes an account on a hub with open registration, and logs in.
func (c Client) Register(name string) Client {
	c.T.Helper()
	c.Do("POST /api/auth/register", `{"username": %q, "email": "%[1]s@example.com", "password": %q}`, name, Password)
	return c.Login(name)
}

// Login returns a client for an account.
func (c Client) Login(name string) Client {
	c.T.Helper()
	return c.As(c.Do("POST /api/auth/login", `{"email": "%s@example.com", "password": %q}`, name, Password).Get("token"))
}

// Pod makes a private pod, brings the others in, and returns its id.
func (c Client) Pod(name string, others ...Client) string {
	c.T.Helper()
	id := c.Do("POST /api/pods", `{"name": %q, "type": "team"}`, name).Get("_id")
	for _, other := range others {
		other.Do("POST /api/invites/"+c.Do("POST /api/pods/"+id+"/invites", "").Get("token")+"/redeem", "")
	}
	return id
}

// Install adds an agent with that adapter to a pod.
func (c Client) Install(pod, name, adapter string) {
	c.T.Helper()
	c.Do("POST /api/registry/install", `{"agentName": %q, "podId": %q, "config": {"runtime": {"runtimeType": "webhook", "adapter": %q}}}`, name, pod, adapter)
}

// Agent installs one and returns its client, with nothing left in its inbox.
func (c Client) Agent(pod, name string) Client {
	c.T.Helper()
	c.Install(pod, name, "claude")
	agent := c.As(c.Do("POST /api/registry/pods/"+pod+"/agents/"+name+"/runtime-tokens", "").Get("token"))
	agent.Do("POST /api/agents/runtime/events/"+agent.Do("GET /api/agents/runtime/events", "").Get("events.0._id")+"/ack", "")
	return agent
}

// Say posts a person's message, and returns its id.
func (c Client) Say(pod, text string) string {
	c.T.Helper()
	content, _ := json.Marshal(text) // a string always encodes
	return c.Do("POST /api/messages/"+pod, `{"content": %s}`, content).Get("id")
}
