// Package login signs a user in to an instance, and keeps the token in
// Commonly's config.json.
package login

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/rawjson"
	"github.com/usher/usher/internal/sys/statefile"
)

// A Login is a user's token for one instance.
type Login struct {
	URL       string    `json:"url"`
	Token     string    `json:"token"`
	TokenType string    `json:"tokenType,omitempty"`
	UserID    string    `json:"userId"`
	Username  string    `json:"username"`
	SavedAt   time.Time `json:"savedAt,omitzero"`
}

type config struct {
	Active    string           `json:"active"`
	Instances map[string]Login `json:"instances"`
}

func configPath(d dirs.Dirs) string { return filepath.Join(d.State, "config.json") }

func readConfig(d dirs.Dirs, into ...any) error {
	if err := statefile.Read(configPath(d), into...); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// find returns the key of an instance, given that key or its address.
func (c config) find(instance string) (key string, ok bool) {
	for _, key := range slices.Sorted(maps.Keys(c.Instances)) {
		if key == instance || strings.TrimRight(c.Instances[key].URL, "/") == strings.TrimRight(instance, "/") {
			return key, true
		}
	}
	return "", false
}

// keyFor uses Commonly's two names while they are free, so that a second
// instance never displaces the first.
func (c config) keyFor(address string) string {
	if key, ok := c.find(address); ok {
		return key
	}
	key := "default"
	if Loopback(address) {
		key = "local"
	}
	if _, taken := c.Instances[key]; taken {
		return address
	}
	return key
}

// Loopback reports whether an instance is on this machine.
func Loopback(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // a name is not a loopback address
	return u.Hostname() == "localhost" || ip.IsLoopback()
}

// Save stores a login and makes it the active one.
func Save(d dirs.Dirs, login Login) error {
	unlock, err := statefile.Lock(configPath(d) + ".lock")
	if err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	defer unlock()
	var (
		known  config
		fields rawjson.Object
		raw    struct {
			Active    string                     `json:"active"`
			Instances map[string]json.RawMessage `json:"instances"`
		}
	)
	if err := readConfig(d, &known, &fields, &raw); err != nil {
		return err
	}
	if raw.Instances == nil {
		raw.Instances = map[string]json.RawMessage{}
	}
	login.SavedAt = time.Now().UTC().Truncate(time.Millisecond)
	raw.Active = known.keyFor(login.URL)
	if raw.Instances[raw.Active], err = json.Marshal(login); err != nil {
		return err
	}
	if fields, err = fields.With(raw); err != nil {
		return err
	}
	return statefile.Write(configPath(d), fields)
}

// Address returns the instance to use: the one named by address or key, else
// COMMONLY_API_URL, else the active one.
func Address(d dirs.Dirs, env dirs.Environ, instance string) (string, error) {
	login, err := lookup(d, env, instance)
	return login.URL, err
}

func lookup(d dirs.Dirs, env dirs.Environ, instance string) (Login, error) {
	var c config
	if err := readConfig(d, &c); err != nil {
		return Login{}, err
	}
	instance = cmp.Or(instance, env.Get("COMMONLY_API_URL"), c.Active)
	if instance == "" {
		return Login{}, errors.New("no instance is known yet; run `usher login --instance URL`")
	}
	if key, ok := c.find(instance); ok {
		return c.Instances[key], nil
	}
	return Login{URL: instance}, nil
}

// Client returns a client that acts as the user, on the instance that Address
// picks. COMMONLY_TOKEN overrides the saved token.
func Client(d dirs.Dirs, env dirs.Environ, instance string) (*commonly.Client, error) {
	login, err := lookup(d, env, instance)
	if err != nil {
		return nil, err
	}
	token := cmp.Or(env.Get("COMMONLY_TOKEN"), login.Token)
	client, err := commonly.New(login.URL, token)
	if err == nil && token == "" {
		err = fmt.Errorf("not logged in to %s; run `usher login --instance %[1]s`", client.URL())
	}
	return client, err
}

// Advise adds the next step to an error that says the user's token is no good.
func Advise(err error) error {
	if commonly.AsError(err).Status == http.StatusUnauthorized {
		return fmt.Errorf("%w; run `usher login` again", err)
	}
	return err
}
