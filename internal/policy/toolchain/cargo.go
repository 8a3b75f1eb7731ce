package toolchain

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/usher/usher/internal/policy/survey"
)

const defaultSource = "crates-io" // cargo's name for it, not a host

// cargoConfig is the part of cargo's settings that says where crates come
// from. Having no field for a token, it cannot carry one inside.
type cargoConfig struct {
	Source     map[string]cargoSource   `toml:"source,omitempty"`
	Registries map[string]cargoRegistry `toml:"registries,omitempty"`
}

type cargoSource struct {
	ReplaceWith string `toml:"replace-with,omitempty"`
	Registry    string `toml:"registry,omitempty"`
}

type cargoRegistry struct {
	Index string `toml:"index"`
}

// askCargo reads the user's own settings, as a stable cargo prints none. They
// go inside as a file, since no variable can replace a source.
func (q *inquiry) askCargo(ctx context.Context) error {
	home := cmp.Or(q.env.Get("CARGO_HOME"), filepath.Join(q.Dirs.Home, ".cargo"))
	config, err := q.readCargoConfig(home)
	if err != nil {
		return err
	}
	inside := cargoConfig{Source: make(map[string]cargoSource), Registries: make(map[string]cargoRegistry)}
	for _, name := range slices.Sorted(maps.Keys(config.Registries)) {
		if index := q.allowCrates(home, config.Registries[name].Index); index != "" {
			inside.Registries[name] = cargoRegistry{Index: index}
		}
	}
	name := defaultSource
	for range len(config.Source) { // a chain is no longer than that, and a loop must end
		name = cmp.Or(config.Source[name].ReplaceWith, name)
	}
	if name == defaultSource {
		index, err := q.defaultCrateIndex(ctx)
		if err != nil {
			return err
		}
		q.allowCrates(home, index)
	} else {
		inside.Source[defaultSource] = cargoSource{ReplaceWith: name}
		if index := q.allowCrates(home, config.Source[name].Registry); index != "" {
			inside.Source[name] = cargoSource{Registry: index}
		} else if inside.Registries[name].Index == "" {
			return fmt.Errorf("its source %q is not an HTTP server", name)
		}
	}
	text, err := toml.Marshal(inside)
	if err != nil {
		return err
	}
	return q.writeConfig(".cargo/config.toml", string(text))
}

func (q *inquiry) readCargoConfig(home string) (cargoConfig, error) {
	config := cargoConfig{Registries: make(map[string]cargoRegistry)}
	file := filepath.Join(home, "config") // cargo prefers the older name
	if !survey.Exists(file) {
		file += ".toml"
	}
	if !q.trusted(file) {
		return config, fmt.Errorf("a sandbox can write %s", file)
	}
	data, err := survey.ReadFile(file)
	if err != nil && !survey.Missing(err) {
		return config, err
	}
	if err := toml.Unmarshal([]byte(strings.TrimPrefix(string(data), "\uFEFF")), &config); err != nil {
		return config, fmt.Errorf("%s: %w", file, err)
	}
	for _, entry := range q.env {
		rest, prefixed := strings.CutPrefix(entry, "CARGO_REGISTRIES_")
		if name, index, ok := strings.Cut(rest, "_INDEX="); prefixed && ok {
			q.set("CARGO_REGISTRIES_"+name+"_INDEX", q.allowCrates(home, index))
		}
	}
	return config, nil
}

// allowCrates allows an index and the host that it sends downloads to, which
// cargo has on record once it has used that index.
func (q *inquiry) allowCrates(home, index string) string {
	index = q.allow(index)
	u, err := url.Parse(index)
	if index == "" || err != nil {
		return ""
	}
	cache := filepath.Join(home, "registry", "index")
	entries, _ := survey.ReadDir(cache, maxEntries)
	var recorded bool
	for _, e := range entries {
		file := filepath.Join(cache, e.Name(), "config.json")
		hash, ours := strings.CutPrefix(e.Name(), u.Hostname()+"-")
		if !ours || strings.ContainsAny(hash, ".-") || !q.trusted(file) {
			continue
		}
		var record struct{ DL string }
		if data, err := survey.ReadFile(file); err == nil && json.Unmarshal(data, &record) == nil && q.allow(record.DL) != "" {
			recorded = true
		}
	}
	if !recorded {
		q.layer.Warn(q.source, "cargo has not used %s yet, so it cannot say where downloads come from; "+
			"if one is refused, pass --allow-host with the host that the refusal names, or run cargo fetch once outside", u.Hostname())
	}
	return index
}

// defaultCrateIndex learns cargo's built-in index by having it search through
// a proxy that notes the host and refuses. No packet leaves the machine.
func (q *inquiry) defaultCrateIndex(ctx context.Context) (string, error) {
	home, err := os.MkdirTemp("", "usher-cargo-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(home)
	if !q.trusted(home) {
		return "", fmt.Errorf("a sandbox can write %s", filepath.Dir(home))
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	secret := rand.Text() // so that no other local process can answer for cargo
	hosts := make(chan string, 1)
	server := &http.Server{ReadHeaderTimeout: askTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte("usher:"+secret)) {
			select {
			case hosts <- r.Host:
			default:
			}
		}
		w.WriteHeader(http.StatusForbidden)
	})}
	go server.Serve(l) //nolint:errcheck // it ends when closed
	defer server.Close()
	_, err = q.run(ctx, []string{
		"CARGO_HOME=" + home, "CARGO_HTTP_PROXY=http://usher:" + secret + "@" + l.Addr().String(), "CARGO_NET_RETRY=0",
		"CARGO_NET_OFFLINE=false", "CARGO_REGISTRIES_CRATES_IO_PROTOCOL=sparse", "RUSTUP_AUTO_INSTALL=0",
	}, "search", "--registry", defaultSource, "usher")
	select {
	case host := <-hosts:
		return "https://" + host, nil
	default:
		return "", cmp.Or(err, errors.New("cargo asked no server"))
	}
}
