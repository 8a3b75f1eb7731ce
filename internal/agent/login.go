package agent

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/sys/atomicfile"
	"github.com/usher/usher/internal/sys/jsonfile"
	"github.com/usher/usher/internal/sys/rawjson"
)

const (
	anthropicTokenURL = "https://platform.claude.com/v1/oauth/token"
	anthropicClientID = "9d1c250a-e61b-44d9-88ed-5944d1962f5e"
	chatgptTokenURL   = "https://auth.openai.com/oauth/token"
	chatgptClientID   = "app_EMoamEEZ73f0CkXaXp7hrann"

	refreshMargin  = 2 * time.Minute
	refreshTimeout = 30 * time.Second
)

// A login is a subscription's OAuth tokens, in the agent's own file outside.
// That file is the only copy. A refresh token works once, so the file is read
// anew for each request, and the new tokens go straight back into it.
type login struct {
	file, lock string
	entry      string // the member of the file that holds the tokens
	// The names in that member. With no expires, the access token is a JWT
	// that says when it ends, and the file is in Codex's format.
	access, refresh, expires string

	tokenURL string
	grant    map[string]string // the refresh request's fields, besides the token
	form     bool              // sent as a form, not as JSON
	signIn   string            // the command that makes a new login

	mu      sync.Mutex
	unsaved *renewal
	closed  bool
}

// A renewal is the provider's reply to a refresh.
type renewal struct {
	Access    string  `json:"access_token"`
	Refresh   string  `json:"refresh_token"`
	ID        string  `json:"id_token"`
	ExpiresIn float64 `json:"expires_in"`

	spent string // the refresh token that it was bought with
	at    time.Time
}

type tokens struct {
	access, refresh string
	expires         time.Time // zero if unknown
}

func (t tokens) goodFor(d time.Duration) bool { return t.expires.IsZero() || time.Until(t.expires) > d }

// token returns an access token that is good now.
func (l *login) token(ctx context.Context) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return "", net.ErrClosed
	}
	if l.save() != nil {
		return l.unsaved.Access, nil // close reports it, if it still fails then
	}
	_, held, err := l.read()
	if err != nil || held.goodFor(refreshMargin) {
		return held.access, err
	}
	access, err := l.renew(ctx)
	switch {
	case err == nil:
		return access, nil
	case held.goodFor(0):
		return held.access, nil
	default:
		return "", fmt.Errorf("the login in %s has expired and was not refreshed: %w; outside usher, run: %s", l.file, err, l.signIn)
	}
}

// close waits for a refresh that is under way and lets no other start, since
// one cut short by the end of the process would lose the login.
func (l *login) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if err := l.save(); err != nil {
		return fmt.Errorf("the refreshed login was not saved: %w; outside usher, run: %s", err, l.signIn)
	}
	return nil
}

func (l *login) read() (rawjson.Object, tokens, error) {
	var file rawjson.Object
	doc, err := jsonfile.Open(l.file)
	if err == nil {
		err = json.Unmarshal(doc.JSON(), &file)
	}
	entry := file.Child(l.entry)
	t := tokens{access: rawjson.Get[string](entry, l.access), refresh: rawjson.Get[string](entry, l.refresh)}
	if err != nil || t.access == "" {
		// The agent sees this error, and a parser's could quote the file.
		return nil, tokens{}, fmt.Errorf("%s holds no login now; outside usher, run: %s", l.file, l.signIn)
	}
	if ms := rawjson.Get[float64](entry, l.expires); ms > 0 {
		t.expires = time.UnixMilli(int64(ms))
	} else {
		t.expires = jwtExpiry(t.access)
	}
	return file, t, nil
}

func jwtExpiry(token string) time.Time {
	_, rest, _ := strings.Cut(token, ".")
	payload, _, _ := strings.Cut(rest, ".")
	var claims struct{ Exp int64 }
	if text, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(text, &claims) != nil || claims.Exp == 0 {
		return time.Time{}
	}
	return time.Unix(claims.Exp, 0)
}

func (l *login) renew(ctx context.Context) (string, error) {
	unlock, err := lockByDirectory(ctx, l.lock)
	if err != nil {
		return "", err
	}
	defer unlock()
	file, held, err := l.read()
	if err != nil || held.goodFor(refreshMargin) { // the last holder of the lock did it
		return held.access, err
	}
	// Spend the refresh token only if its successor can be saved.
	if err := l.write(file); err != nil {
		return "", err
	}
	// Once sent, the request is seen through, even if the agent hangs up.
	fresh, err := l.exchange(context.WithoutCancel(ctx), held.refresh)
	if err != nil {
		return "", err
	}
	l.unsaved = fresh
	_ = l.save() // tried again at each request, and reported by close
	return fresh.Access, nil
}

func (l *login) exchange(ctx context.Context, refresh string) (*renewal, error) {
	if refresh == "" {
		return nil, errors.New("it has no refresh token")
	}
	fields, form := map[string]string{"grant_type": "refresh_token", "refresh_token": refresh}, url.Values{}
	maps.Copy(fields, l.grant)
	for name, value := range fields {
		form.Set(name, value)
	}
	kind, body := "application/json", []byte(rawjson.Encode(fields))
	if l.form {
		kind, body = "application/x-www-form-urlencoded", []byte(form.Encode())
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, l.tokenURL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", kind)
	client := http.Client{Timeout: refreshTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	fresh := &renewal{spent: refresh, at: time.Now()}
	err = json.NewDecoder(io.LimitReader(response.Body, jsonfile.MaxSize)).Decode(fresh)
	if err != nil || response.StatusCode != http.StatusOK || fresh.Access == "" {
		return nil, fmt.Errorf("%s answered %s, with no token", request.URL.Host, response.Status)
	}
	return fresh, nil
}

// save puts the unsaved renewal into the file as it is now, unless the user
// has signed in anew meanwhile.
func (l *login) save() error {
	fresh := l.unsaved
	if fresh == nil {
		return nil
	}
	file, held, err := l.read()
	if err != nil {
		return err
	}
	if held.refresh == fresh.spent {
		entry := file.Child(l.entry)
		entry[l.access], entry[l.refresh] = rawjson.Encode(fresh.Access), rawjson.Encode(cmp.Or(fresh.Refresh, fresh.spent))
		if l.expires != "" {
			entry[l.expires] = rawjson.Encode(fresh.at.UnixMilli() + int64(cmp.Or(fresh.ExpiresIn, time.Hour.Seconds())*1000))
		} else {
			entry["id_token"] = rawjson.Encode(cmp.Or(fresh.ID, rawjson.Get[string](entry, "id_token")))
			file["last_refresh"] = rawjson.Encode(fresh.at.UTC())
		}
		file[l.entry] = rawjson.Encode(entry)
		if err := l.write(file); err != nil {
			return err
		}
	}
	l.unsaved = nil
	return nil
}

// write replaces the file in one step. If it is a link, the link stays.
func (l *login) write(file rawjson.Object) error {
	path, err := filepath.EvalSymlinks(l.file)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, rawjson.Encode(file), atomicfile.Options{Sync: true})
}
