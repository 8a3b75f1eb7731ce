package commonly

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"time"
)

// A Machine is a registered daemon.
type Machine struct {
	ID        string `json:"id"`        // goes in paths
	MachineID string `json:"machineId"` // goes in bindings
	Name      string `json:"name"`
}

// A Host describes a machine, in Node's spelling.
type Host struct {
	Platform   string `json:"platform"`
	Arch       string `json:"arch"`
	CLIVersion string `json:"cliVersion"`
}

// A MachineRequest registers a machine.
type MachineRequest struct {
	Name string `json:"name"`
	Host *Host  `json:"host,omitempty"`
}

// A Registration holds a new machine's token, which is shown only once.
type Registration struct {
	Machine     Machine `json:"machine"`
	DaemonToken string  `json:"daemonToken"`
}

// RegisterMachine takes a user's token.
func (c *Client) RegisterMachine(ctx context.Context, r MachineRequest) (Registration, error) {
	return call[Registration](ctx, c, http.MethodPost, "/api/machines", r)
}

// DeleteMachine takes a user's token.
func (c *Client) DeleteMachine(ctx context.Context, id string) error {
	return c.Do(ctx, http.MethodDelete, Path("/api/machines/%s", id), nil, nil)
}

// Revoked reports whether err says that a daemon's machine is gone for good.
// Instances tell that from a passing fault by these exact words.
func Revoked(err error) bool {
	switch e := AsError(err); e.Message {
	case "Daemon token revoked or unknown", "Machine access revoked":
		return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden
	case "Machine not found":
		return e.Status == http.StatusNotFound
	default:
		return false
	}
}

// The states of a Row.
const (
	RowRequested = "requested"
	RowBound     = "bound"
)

// A Runtime says what runs an agent.
type Runtime struct {
	RuntimeType string `json:"runtimeType,omitempty"`
	Host        string `json:"host,omitempty"`
	Adapter     string `json:"adapter,omitempty"`
	Model       string `json:"model,omitempty"`
	Effort      string `json:"effort,omitempty"`
}

// A Row is a seat that the server assigns to a machine.
type Row struct {
	Identity
	State                string          `json:"state"`
	PodIDs               []string        `json:"podIds"`
	Runtime              *Runtime        `json:"runtime"`
	Environment          json.RawMessage `json:"environment,omitempty"`
	ReconnectRequestedAt time.Time       `json:"reconnectRequestedAt,omitzero"`

	// Malformed says why the row could not be read. Only Identity is then
	// set, as far as it could be saved.
	Malformed error `json:"-"`
}

// UnmarshalJSON never fails, so that one bad row does not lose the list.
func (r *Row) UnmarshalJSON(data []byte) error {
	type plain Row
	if malformed := json.Unmarshal(data, (*plain)(r)); malformed != nil {
		*r = Row{Malformed: malformed}
		_ = json.Unmarshal(data, &r.Identity) // as much as there is
	}
	return nil
}

// Assigned is a machine's list of seats.
type Assigned struct {
	Agents []Row `json:"agents"`
	// Revision is an extension: it changes with anything but a row's State.
	Revision string `json:"revision,omitempty"`
}

// Assigned reads the list. Given the last reply's revision, the hub holds the
// request for up to wait, until the list differs. An instance gives no
// revision, and so is only ever sent the plain request.
func (c *Client) Assigned(ctx context.Context, revision string, wait time.Duration) (Assigned, error) {
	r := request{method: http.MethodGet, path: "/api/agent-binding/assigned", timeout: readTimeout}
	if revision != "" {
		r.path += fmt.Sprintf("?revision=%s&waitMs=%d", url.QueryEscape(revision), wait.Milliseconds())
		r.timeout += wait
	}
	var out Assigned
	err := c.send(ctx, r, &out)
	if err == nil && out.Agents == nil { // taken as empty, it would stop every seat
		err = fmt.Errorf("read the assigned seats: %w", ErrGarbage)
	}
	return out, err
}

// Adopt binds a requested seat to the caller's machine. Status 409 means that
// it is bound elsewhere.
func (c *Client) Adopt(ctx context.Context, id Identity) error {
	out, err := call[struct{ Adopted bool }](ctx, c, http.MethodPost, "/api/agent-binding/adopt", id)
	if err == nil && !out.Adopted {
		err = fmt.Errorf("adopt the seat: %w", ErrGarbage)
	}
	return err
}

// A TokenRequest asks for the token of a seat bound to the caller's machine.
type TokenRequest struct {
	Identity
	Rotate bool `json:"rotate,omitempty"`
}

// RuntimeToken mints it. Without Rotate, an existing one gives the code
// "token_exists".
func (c *Client) RuntimeToken(ctx context.Context, r TokenRequest) (string, error) {
	return c.mint(ctx, "/api/agent-binding/runtime-token", r)
}

// mint posts to a route whose reply must hold a token.
func (c *Client) mint(ctx context.Context, path string, in any) (string, error) {
	out, err := call[struct{ Token string }](ctx, c, http.MethodPost, path, in)
	if err == nil && out.Token == "" {
		err = fmt.Errorf("no token came back: %w", ErrGarbage)
	}
	return out.Token, err
}
