package mcpgateway

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// needs returns read access to the paths that an entry names, and a way to the
// URLs that it names. Whoever wrote or approved the entry meant it to use them.
func (s scope) needs(e *entry) []policy.Rule {
	layer, view := policy.Layer{}, s.view()
	for _, word := range slices.Concat([]string{s.dir(e), s.program(e)}, e.Argv()[1:], slices.Sorted(maps.Values(e.Env))) {
		if flag, value, ok := strings.Cut(word, "="); ok && strings.HasPrefix(flag, "-") {
			word = value
		}
		if target, trusted := view.Follow(word); filepath.IsAbs(word) && trusted && !view.Broad(target) && !view.Own(target) {
			if info, err := os.Stat(target); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
				layer.Rules = append(layer.Rules, policy.Rule{Kind: policy.Read, Target: installTree(view, filepath.Clean(word)), Source: e.source, Additive: true})
			}
		}
		for _, u := range addresses(word) {
			layer.Rules = append(layer.Rules, s.route(u, e.source)...)
		}
	}
	return layer.Rules
}

// addresses returns the servers that a word names, as a URL or as a package:
// git+https://host/x, "name @ https://host/x" or npm's github:user/x.
func addresses(word string) []*url.URL {
	if strings.HasPrefix(word, "github:") {
		return []*url.URL{{Scheme: "https", Host: "github.com"}, {Scheme: "https", Host: "codeload.github.com"}}
	}
	if before, _, ok := strings.Cut(word, "://"); ok {
		word = word[strings.LastIndexAny(before, "@ ")+1:]
	}
	if u, err := url.Parse(strings.TrimPrefix(word, "git+")); err == nil && u.Host != "" {
		return []*url.URL{u}
	}
	return nil
}

// route returns the rule that lets a sandbox reach a URL, unless it is denied.
func (s scope) route(u *url.URL, source string) []policy.Rule {
	host, port, err := hostPort(u)
	switch {
	case err != nil || port == 0 || s.denied(u) != nil:
		return nil
	case host == "localhost" || host == "127.0.0.1" || host == "::1":
		return []policy.Rule{policy.PortRule(policy.Forward, port, source)}
	default:
		return []policy.Rule{{Kind: policy.Host, Target: policy.HostPattern{Host: host, Port: port}.String(), Source: source}}
	}
}

func hostPort(u *url.URL) (host string, port int, err error) {
	usual := map[string]int{"http": 80, "ws": 80, "https": 443, "wss": 443, "ssh": 22, "git": 9418, "postgres": 5432, "postgresql": 5432}
	written, _ := strconv.ParseUint(u.Port(), 10, 16) // it may be left out
	host, err = policy.NormalHost(u.Hostname())
	return host, cmp.Or(int(written), usual[u.Scheme]), err
}

// denied applies the user's denied hosts, which always win. Those of an
// agent's own settings are for its commands, and never stop its servers.
func (s scope) denied(u *url.URL) error {
	host, port, err := hostPort(u)
	for _, r := range s.rules {
		if r.Kind != policy.DenyHost || r.Imported {
			continue
		}
		if pattern, _ := policy.ParseHost(r.Target); pattern.Match(host, port) { // the policy has checked it
			return fmt.Errorf("%s is denied (%s)", r.Target, r.Source)
		}
	}
	return err
}

// installTree returns what a script needs around it: its package, or else its
// directory. Any other path stands for itself.
func installTree(view *survey.View, path string) string {
	if !slices.Contains([]string{".js", ".mjs", ".cjs", ".ts", ".py", ".rb"}, filepath.Ext(path)) {
		return path
	}
	if before, _, ok := strings.Cut(path, "/node_modules/"); ok {
		return before + "/node_modules"
	}
	for dir := filepath.Dir(path); !view.Broad(view.Real(dir)) && dir != "/"; dir = filepath.Dir(dir) {
		for _, marker := range []string{"package.json", "pyproject.toml", "Gemfile"} {
			if survey.Exists(filepath.Join(dir, marker)) {
				return dir
			}
		}
	}
	if view.Broad(view.Real(filepath.Dir(path))) {
		return path
	}
	return filepath.Dir(path)
}
