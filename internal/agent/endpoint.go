package agent

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"

	"github.com/usher/usher/internal/policy"
)

const (
	anthropicURL = "https://api.anthropic.com"
	openaiURL    = "https://api.openai.com/v1"
	chatgptURL   = "https://chatgpt.com/backend-api/codex"

	// standInSuffix ends every stand-in. Claude Code remembers that a key was
	// approved by its last 20 characters.
	standInSuffix = "-usher-stand-in-only"
)

// An Endpoint is a model API, and the credential that stays outside for it.
type Endpoint struct {
	Upstream string      // the provider's base URL
	Requests []string    // those that get the credential, as "POST /v1/messages"
	Header   http.Header // added outside
	StandIn  string      // what the agent holds; set when the Profile is opened

	key   string
	login *login
	// disguise, if set, shapes the stand-in for an agent that judges a
	// credential by its form.
	disguise func(string) string
}

// Key returns the real credential, and first refreshes a login that needs it.
func (e *Endpoint) Key(ctx context.Context) (string, error) {
	switch {
	case e.login != nil:
		return e.login.token(ctx)
	case e.key == "":
		return "none", nil // a local server that asks for no key
	default:
		return e.key, nil
	}
}

func (e *Endpoint) mint() {
	if e.StandIn = rand.Text() + standInSuffix; e.disguise != nil {
		e.StandIn = e.disguise(e.StandIn)
	}
}

func asAnthropicLogin(standIn string) string { return "sk-ant-oat01-" + standIn }

func anthropicRequests() []string {
	return []string{"POST /v1/messages", "POST /v1/messages/count_tokens", "GET /v1/models", "GET /v1/models/*"}
}

func openaiRequests() []string {
	return []string{"POST /responses", "POST /responses/compact", "POST /chat/completions", "GET /models", "GET /models/*"}
}

// route adds an endpoint, and the rule that shows it. credential names the
// variable or file that the key comes from, or is "" if there is none.
func (p *Profile) route(credential string, e *Endpoint) *Endpoint {
	host := "the provider"
	if u, err := url.Parse(e.Upstream); err == nil && u.Host != "" {
		host = u.Host // the rest may hold a secret
	}
	detail := "outside the jail; the agent holds a stand-in, good for the model API at " + host
	if e.login != nil {
		detail = "a login, kept and refreshed " + detail
	}
	if credential == "" {
		credential, detail = "none", "the model API at "+host+" is reached without a key"
	}
	e.key = strings.TrimSpace(e.key)
	p.Layer.Rules = append(p.Layer.Rules, policy.Rule{Kind: policy.Credential, Target: credential, Source: p.source(), Detail: detail})
	p.endpoints = append(p.endpoints, e)
	return e
}
