package agent

import (
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/usher/usher/internal/agent/description"
	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/rawjson"
)

// anyModelRequests are the model requests of the common APIs, with or without
// the version in the base URL.
func anyModelRequests() []string {
	return []string{
		"POST /{,v1/}{messages,messages/count_tokens,responses,chat/completions}", "GET /{,v1/,v1beta/}models",
		"POST /{,v1/,v1beta/,v1alpha/}models/*:{streamGenerateContent,generateContent,countTokens}",
	}
}

// A place is a member of a copied file that a source names.
type place struct {
	file *copiedFile
	member
}

// standIn is the same at each launch, since the sandboxes of a workspace share
// the file. It says nothing of the value.
func (p place) standIn() string {
	sum := sha256.Sum256([]byte(p.file.name + "#" + strings.Join(p.path, "/")))
	return "sk-" + base32.StdEncoding.EncodeToString(sum[:15]) + standInSuffix
}

// places returns what a source names in files, the strongest file first.
// provider takes the place of its first *.
func (d *described) places(source description.Source, provider string) (found []place) {
	pointer := slices.Clone(source.Pointer)
	if i := slices.Index(pointer, "*"); i >= 0 {
		pointer[i] = provider
	}
	for _, file := range slices.Backward(d.files[source.File]) {
		for _, m := range members(file.own, pointer) {
			found = append(found, place{file, m})
		}
	}
	return found
}

// providers returns each name that the first * of a secret's sources can have.
func (d *described) providers(s description.Secret) []string {
	names := slices.Collect(maps.Keys(s.Providers))
	for _, source := range slices.Concat(s.URL, s.Keys, s.Commands) {
		if i := slices.Index(source.Pointer, "*"); i >= 0 {
			source.Pointer = source.Pointer[:i+1]
			for _, at := range d.places(source, "*") {
				names = append(names, at.path[i])
			}
		}
	}
	if len(names) == 0 {
		return []string{""}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// expand fills in the references that agents allow in their settings.
func (d *described) expand(p *Profile, at place) string {
	value := at.text()
	if name, ok := strings.CutPrefix(value, "{env:"); ok {
		return d.env.Get(strings.TrimSuffix(name, "}"))
	}
	if name, ok := strings.CutPrefix(value, "{file:"); ok {
		path := p.request.Dirs.Abs(strings.TrimSuffix(name, "}"), filepath.Dir(at.file.path))
		p.hide(path)
		text, err := survey.ReadFile(path)
		if err != nil {
			p.warn("%s: %v; mend the path", p.short(at.file.path), err)
		}
		return strings.TrimSpace(string(text))
	}
	if strings.HasPrefix(value, "$") {
		return os.Expand(value, d.env.Get)
	}
	return value
}

func (d *described) bindSecret(p *Profile, s description.Secret) error {
	for _, provider := range d.providers(s) {
		one := s
		one.URL, one.Keys = slices.Concat(s.URL, s.Providers[provider].URL), slices.Concat(s.Keys, s.Providers[provider].Keys)
		if err := d.bindProvider(p, one, provider); err != nil {
			return err
		}
	}
	return nil
}

func (d *described) bindProvider(p *Profile, s description.Secret, provider string) error {
	address, chosen := d.address(p, s.URL, provider)
	keys := d.credentials(p, s, provider)
	if len(keys) == 0 && chosen && s.Login == nil && !d.hasStoredEntry(s, provider) {
		keys = append(keys, noKey()) // such as a model on this machine
	}
	if len(keys) == 0 {
		return nil
	}
	u, err := url.Parse(address)
	switch {
	case address == "":
		p.warn("the address of the provider %q is not known, so its key stays outside; give it a base URL in the agent's settings", provider)
		return nil
	case err != nil || u.Host == "" || u.User != nil || u.RawQuery != "" || u.Scheme != "https" && (u.Scheme != "http" || !secret.IsLoopback(u.Hostname())):
		return fmt.Errorf("the base URL at %q must be https, or http on loopback, with no password or query; change it, or forward a local port to that server", hostOf(address))
	case u.Scheme == "http" && u.Port() == "":
		u.Host += ":80"
	}
	models := &api{url: u.String(), requests: s.Requests}
	if models.requests == nil {
		models.requests = anyModelRequests()
	}
	for _, key := range keys {
		p.describe(key, u.Host)
		p.addSecret(key, models)
	}
	return nil
}

// address returns the first base URL that has a value, and whether the user chose it.
func (d *described) address(p *Profile, sources []description.Source, provider string) (address string, chosen bool) {
	for _, source := range sources {
		if source.URL != "" {
			return source.URL, false
		}
		if value := d.env.Get(source.Variable); source.Variable != "" && value != "" {
			d.pass(source.Variable)
			return strings.TrimSpace(value), true
		}
		for _, at := range d.places(source, provider) {
			if value := d.expand(p, at); value != "" {
				at.file.put(at.path, rawjson.Encode(value))
				return strings.TrimSpace(value), true
			}
		}
	}
	return "", false
}

// credentials puts a stand-in wherever the agent has a credential for a provider.
func (d *described) credentials(p *Profile, s description.Secret, provider string) (keys []*credential) {
	stored := false
	add := func(at place, key *credential, prefix string) {
		if key == nil {
			return
		}
		key.standIn, stored = at.standIn(), stored || at.file.Credentials
		at.file.put(at.path, rawjson.Encode(prefix+key.standIn))
		keys = append(keys, key)
	}
	for _, source := range s.Keys {
		if source.Variable != "" {
			keys = append(keys, present(p.variableKey(source.Variable, d.env.Get(source.Variable)))...)
		}
		for _, at := range d.places(source, provider) {
			add(at, fixedKey(p.short(at.file.path), d.expand(p, at)), "")
		}
	}
	for _, source := range s.Commands {
		for _, at := range d.places(source, provider) {
			add(at, commandKey(strings.Join(at.path, "."), shellCommand(at.text()), 5*time.Minute), "echo ")
		}
	}
	if !stored && d.hasStoredEntry(s, provider) {
		// Another credential of this provider could be billed in another way.
		p.warn("usher cannot keep the stored login for %q outside, so that provider is not available; %s", provider, d.signIn())
		return nil
	}
	if s.Login != nil {
		keys = append(keys, present(d.addLogin(p, s.Login))...)
	}
	return keys
}

// hasStoredEntry reports whether a file of credentials has an entry for a provider.
func (d *described) hasStoredEntry(s description.Secret, provider string) bool {
	return slices.ContainsFunc(s.Keys, func(source description.Source) bool {
		i := slices.Index(source.Pointer, "*")
		source.Pointer = source.Pointer[:i+1]
		return i >= 0 && d.Copy[source.File].Credentials && len(d.places(source, provider)) > 0
	})
}

func (d *described) addLogin(p *Profile, given *description.Login) *credential {
	file := d.files[given.File][0]
	standIn := func(name string) string { return place{file, member{path: []string{name}}}.standIn() }
	l := &login{
		loginFile: loginFile{path: file.path, lock: file.path + ".lock", access: given.Access, refresh: given.Refresh, expires: given.Expires},
		issuer:    issuer{url: given.TokenURL, form: true, clientFromAgent: true}, signIn: d.Name,
		standIns: tokens{access: standIn(given.Access), refresh: standIn(given.Refresh)},
	}
	c := p.addLogin(l, file.own)
	if c == nil {
		return nil
	}
	maps.Copy(file.draft, l.entryInside(file.own))
	file.draft[given.Expires] = rawjson.Encode(1) // so it refreshes first, and names its client
	for _, request := range given.Also {
		method, address, _ := strings.Cut(request, " ")
		p.addSecret(c, &api{url: address, requests: []string{method + " "}})
	}
	return c
}
