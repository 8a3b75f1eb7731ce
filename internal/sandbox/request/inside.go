package request

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/sys/dirs"
)

// A command inside files requests through the sandbox's proxy, which every
// backend lets it reach. That channel has no message but a Petition.

// AddressVariable holds the proxy's address inside. Programs change the usual
// proxy variables for their children.
const AddressVariable = "USHER_REQUESTS"

// DefaultWait is how long a command waits for a person who is attached. Agents
// commonly give a command two minutes.
const DefaultWait = 100 * time.Second

// A Petition is a command's own request for targets of one kind.
type Petition struct {
	Kind    Kind
	Targets []string // paths are absolute
	Reason  string
	Wait    *time.Duration // nil: DefaultWait if a person is attached, else not at all
}

// maxTargets bounds a petition.
const maxTargets = 20

// ReadPetition decodes what Send sent. A query, unlike JSON, carries any file name.
func ReadPetition(query url.Values) (Petition, error) {
	p := Petition{Kind: Kind(query.Get("kind")), Targets: query["target"], Reason: query.Get("reason")}
	if len(p.Targets) == 0 || len(p.Targets) > maxTargets {
		return p, fmt.Errorf("ask for 1 to %d things at a time", maxTargets)
	}
	if query.Has("wait") {
		wait, err := time.ParseDuration(query.Get("wait"))
		p.Wait = &wait
		return p, err
	}
	return p, nil
}

// A State says how far a target has come.
type State string

// The states. All but Waiting are final, and so are the verdicts.
const (
	Waiting    State = "waiting"    // for the person
	Unanswered State = "unanswered" // the request stays in the queue
	Invalid    State = "invalid"    // no request was filed
	InForce          = State(Granted)
)

// A Progress is one line of the reply to a petition.
type Progress struct {
	Target  string `json:"target"`
	ID      string `json:"id,omitempty"`
	State   State  `json:"state"`
	Message string `json:"message"`
	// NextCommand means that commands which ran before the grant do not have it.
	NextCommand bool `json:"nextCommand,omitempty"`
}

// Send files the petition from inside a sandbox, and reports each step until
// every target has a final state.
func (p Petition) Send(env dirs.Environ, report func(Progress)) error {
	address := env.Get(AddressVariable)
	if address == "" {
		return errors.New(AddressVariable + " is not set, so no request can be filed; ask the user to run this command in a terminal outside")
	}
	query := url.Values{"kind": {string(p.Kind)}, "target": p.Targets, "reason": {p.Reason[:min(len(p.Reason), maxReason+1)]}}
	if p.Wait != nil {
		query.Set("wait", p.Wait.String())
	}
	proxy := &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: address})}
	resp, err := proxy.RoundTrip(&http.Request{
		Method: egress.RequestMethod, Header: http.Header{}, URL: &url.URL{Scheme: "http", Host: "usher.invalid", Path: "/", RawQuery: query.Encode()},
	})
	if err != nil {
		return fmt.Errorf("reach usher outside the sandbox: %w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("no request was filed: %s", egress.Refusal(resp))
	}
	lines := json.NewDecoder(resp.Body)
	for left := len(p.Targets); left > 0; {
		var step Progress
		if err := lines.Decode(&step); err != nil {
			return fmt.Errorf("usher outside the sandbox gave no answer: %w", err)
		}
		report(step)
		if step.State != Waiting {
			left--
		}
	}
	return nil
}
