package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	anthropicTokenURL = "https://platform.claude.com/v1/oauth/token"
	anthropicClientID = "9d1c250a-e61b-44d9-88ed-5944d1962f5e"
	chatgptTokenURL   = "https://auth.openai.com/oauth/token"
	chatgptClientID   = "app_EMoamEEZ73f0CkXaXp7hrann"

	refreshTimeout = 30 * time.Second
	maxTokenBody   = 1 << 20
)

// An issuer is the OAuth server that refreshes a login.
type issuer struct {
	url      string            // its token endpoint; "" if there is none
	override string            // where the user has the agent refresh instead
	fields   map[string]string // of the request, besides the grant, token and scope
	form     bool              // the request is a form, not JSON
	// clientFromAgent takes the OAuth client from the agent's own first request.
	clientFromAgent bool
}

// A renewal is the reply to a refresh.
type renewal struct {
	Access    string  `json:"access_token"`
	Refresh   string  `json:"refresh_token"`
	ID        string  `json:"id_token,omitempty"`
	Type      string  `json:"token_type"`
	Scope     string  `json:"scope,omitempty"`
	ExpiresIn float64 `json:"expires_in"`

	spent string // the refresh token that it was bought with
	at    time.Time
}

// errRefused marks a refresh that trying again will not help.
var errRefused = errors.New("the refresh was refused")

// exchange spends a refresh token. The sandbox chooses at most the client's name.
func (i issuer) exchange(ctx context.Context, held tokens) (*renewal, error) {
	if held.refresh == "" || i.url == "" || i.clientFromAgent && i.fields == nil {
		return nil, errors.New("usher has no way to refresh it")
	}
	kind, body := i.request(held)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, cmp.Or(i.override, i.url), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", kind)
	client := http.Client{
		Transport: secret.OutsideOf(ctx).Transport, Timeout: refreshTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	fresh := &renewal{spent: held.refresh, at: time.Now()}
	err = json.NewDecoder(io.LimitReader(response.Body, maxTokenBody)).Decode(fresh)
	switch status := response.StatusCode; {
	case status == http.StatusBadRequest || status == http.StatusUnauthorized:
		return nil, fmt.Errorf("%w by %s with status %d", errRefused, request.URL.Host, status)
	case err != nil || status != http.StatusOK || fresh.Access == "":
		return nil, fmt.Errorf("%s answered with status %d and no token", request.URL.Host, status)
	}
	return fresh, nil
}

func (i issuer) request(held tokens) (contentType string, body []byte) {
	fields := map[string]string{"grant_type": "refresh_token", "refresh_token": held.refresh}
	maps.Copy(fields, i.fields)
	if len(held.scopes) > 0 {
		fields["scope"] = strings.Join(held.scopes, " ")
	}
	if !i.form {
		return "application/json", rawjson.Encode(fields)
	}
	form := url.Values{}
	for name, value := range fields {
		form.Set(name, value)
	}
	return "application/x-www-form-urlencoded", []byte(form.Encode())
}

// tokenEndpoint returns the API at which the agent refreshes. usher answers it
// and forwards nothing, because the issuer's reply holds real tokens.
func (l *login) tokenEndpoint() *api {
	return &api{url: l.issuer.url, requests: []string{"POST "}, filter: func(http.Handler) http.Handler {
		return http.HandlerFunc(l.serveRefresh)
	}}
}

func (l *login) serveRefresh(w http.ResponseWriter, r *http.Request) {
	// A stand-in is spelt the same in JSON and in a form.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxTokenBody))
	if err != nil || !bytes.Contains(body, []byte(l.standIns.refresh)) {
		secret.Refuse(w, r, "signing in here would leave a real login inside the sandbox", "outside usher, run: "+l.signIn)
		return
	}
	l.learnClient(body)
	w.Header().Set("Content-Type", "application/json")
	if err := l.replaceToken(r.Context()); err != nil {
		secret.OutsideOf(r.Context()).Report(err.Error(), "")
		// After invalid_grant an agent stops trying, and asks for a new login.
		status, code := http.StatusServiceUnavailable, "temporarily_unavailable"
		if errors.Is(err, errRefused) {
			status, code = http.StatusBadRequest, "invalid_grant"
		}
		w.WriteHeader(status)
		_, _ = w.Write(rawjson.Encode(map[string]string{"error": code, "error_description": "usher: " + err.Error()}))
		return
	}
	_, _ = w.Write(rawjson.Encode(renewal{
		Access: l.standIns.access, Refresh: l.standIns.refresh, ID: l.standIns.id, Type: "Bearer",
		Scope: strings.Join(l.standIns.scopes, " "), ExpiresIn: standInLifetime.Seconds(),
	}))
}

func (l *login) learnClient(request []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.issuer.clientFromAgent || l.issuer.fields != nil {
		return
	}
	form, _ := url.ParseQuery(string(request))
	l.issuer.fields = make(map[string]string)
	for _, name := range []string{"client_id", "client_secret"} {
		if form.Has(name) {
			l.issuer.fields[name] = form.Get(name)
		}
	}
}
