package toolchain

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

const (
	askTimeout = 30 * time.Second
	maxAnswer  = 1 << 20
)

// A registry says how to learn where one ecosystem's packages come from.
type registry struct {
	name     string
	programs []string // the first that is installed is asked
	prefixes []string // of the variables that configure it
	reads    []string // under the home: what it takes settings or code from
	ask      func(*inquiry, context.Context) error
}

func registries() []registry {
	return []registry{
		{"go", []string{"go"}, []string{"GO"}, []string{".config/go/env"}, (*inquiry).askGo},
		{"npm", []string{"npm"}, []string{"NPM_CONFIG_"}, []string{".npmrc"}, (*inquiry).askNPM},
		{"pip", []string{"python3", "python"}, []string{"PIP_"}, []string{".config/pip/pip.conf", ".pip/pip.conf"}, (*inquiry).askPip},
		{"cargo", []string{"cargo"}, []string{"CARGO_"}, []string{".cargo/config.toml", ".cargo/config", ".cargo/registry/index"}, (*inquiry).askCargo},
	}
}

// An inquiry asks one tool, outside any sandbox.
type inquiry struct {
	Request
	registry
	source  string
	view    *survey.View
	env     dirs.Environ // what the tool runs with
	program string
	layer   policy.Layer
}

// Registries allows the package hosts of each rule's Target (go, npm, pip or
// cargo), as the user's own tool reports them. A tool that cannot answer is an
// error if its rule is Required, and otherwise a warning.
func Registries(ctx context.Context, req Request, rules []policy.Rule) (policy.Layer, error) {
	out := policy.Layer{Origin: policy.User}
	known := registries()
	asked := make([]*inquiry, len(known))
	required := make([]bool, len(known))
	for _, r := range rules {
		i := slices.IndexFunc(known, func(reg registry) bool { return reg.name == r.Target })
		if i < 0 {
			return out, fmt.Errorf("%s: %q is not a registry; write go, npm, pip or cargo, or name its host with --allow-host", r.Source, r.Target)
		}
		if r.Active() {
			asked[i] = &inquiry{Request: req, registry: known[i], source: r.Source, view: survey.New(req.Dirs, req.Roots)}
			required[i] = required[i] || r.Required
		}
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	errs := make([]error, len(known))
	var wg sync.WaitGroup
	for i, q := range asked {
		if q != nil {
			wg.Go(func() {
				if errs[i] = q.prepare(); errs[i] == nil {
					errs[i] = q.ask(q, ctx)
				}
			})
		}
	}
	wg.Wait()
	for i, q := range asked {
		switch {
		case q == nil:
		case errs[i] == nil:
			out.Rules, out.Notes = append(out.Rules, q.layer.Rules...), append(out.Notes, q.layer.Notes...)
		default:
			err := fmt.Errorf("cannot learn %s's registry: %w; name its hosts with --allow-host instead", q.name, errs[i])
			if required[i] {
				return out, fmt.Errorf("%s: %w", q.source, err)
			}
			out.Warn(q.source, "%v", err)
		}
	}
	return out, nil
}

func (q *inquiry) trusted(path string) bool {
	_, trusted := q.view.Follow(path)
	return trusted
}

// prepare picks the program and its variables, so that nothing a sandbox can
// write is run or believed.
func (q *inquiry) prepare() error {
	path := slices.DeleteFunc(searchPath(q.Env), func(dir string) bool { return !q.trusted(dir) || packageTree(dir) != "" })
	q.env = dirs.Environ{"HOME=" + q.Dirs.Home, "PATH=" + strings.Join(path, ":")}
	var reads []string
	for _, file := range q.reads {
		if rest, ok := strings.CutPrefix(file, ".config/"); ok && filepath.IsAbs(q.Env.Get("XDG_CONFIG_HOME")) {
			reads = append(reads, filepath.Join(q.Env.Get("XDG_CONFIG_HOME"), rest))
		}
		reads = append(reads, filepath.Join(q.Dirs.Home, file))
	}
	wanted := []string{"XDG_CONFIG_HOME", "ASDF_DIR"}
	for _, m := range managers {
		wanted = append(wanted, m.variable)
		if dir := cmp.Or(q.Env.Get(m.variable), filepath.Join(q.Dirs.Home, m.dir)); survey.Exists(dir) {
			reads = append(reads, dir)
		}
	}
	underNPM := q.Env.Get("npm_execpath") != "" // npm run and npx export the project's .npmrc
	for _, entry := range q.Env {
		name, value, _ := strings.Cut(entry, "=")
		configures := slices.ContainsFunc(q.prefixes, func(p string) bool { return strings.HasPrefix(strings.ToUpper(name), p) })
		if (configures || slices.Contains(wanted, name)) && (!underNPM || !strings.HasPrefix(name, "npm_")) && (!filepath.IsAbs(value) || q.trusted(value)) {
			q.env = append(q.env, entry)
		}
	}
	for _, name := range q.programs {
		q.program = cmp.Or(q.program, lookPath(q.env, name))
	}
	if q.program == "" {
		return fmt.Errorf("%s is not on PATH outside the writable directories", q.programs[0])
	}
	if node := lookPath(q.env, "node"); q.name == "npm" && node != "" {
		reads = append(reads, node)
	}
	for _, file := range append(reads, q.program) {
		if !q.trusted(file) {
			return fmt.Errorf("a sandbox can write %s", file)
		}
	}
	return nil
}

// run returns the tool's output. It runs in /, where no project file applies.
func (q *inquiry) run(ctx context.Context, env []string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, q.program, args...)
	var stdout, stderr boundedBuffer
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = "/", slices.Concat(q.env, env), &stdout, &stderr, time.Second
	if err := cmd.Run(); err != nil {
		// Only the last line, and not if it could hold a URL's password.
		said := bytes.TrimSpace(stderr.data)
		if said = said[bytes.LastIndexByte(said, '\n')+1:]; len(said) == 0 || bytes.ContainsRune(said, '@') {
			return nil, fmt.Errorf("%s: %w", q.program, err)
		}
		return nil, fmt.Errorf("%s: %w: %.200q", q.program, err, said)
	}
	return stdout.data, nil
}

type boundedBuffer struct{ data []byte }

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(b.data)+len(p) > maxAnswer {
		return 0, errors.New("its answer is larger than the limit of 1 MiB")
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// allow opens the way to a registry's URL, and returns it without credentials.
// It returns "" for anything that is not an HTTP URL.
func (q *inquiry) allow(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return ""
	}
	port := map[string]string{"http": "80", "https": "443"}[strings.TrimPrefix(u.Scheme, "sparse+")]
	if port == "" {
		return ""
	}
	host, err := policy.ParseHost(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
	if err != nil || strings.Contains(host.Host, "*") {
		q.layer.Warn(q.source, "%s names the registry %s, which is not a host", q.name, strconv.Quote(u.Host))
		return ""
	}
	rule := policy.Rule{Kind: policy.Host, Target: host.String(), Source: q.source}
	if slices.Contains([]string{"localhost", "127.0.0.1", "::1"}, host.Host) {
		rule = policy.PortRule(policy.Forward, host.Port, q.source) // clients bypass the proxy for these
	}
	rule.Detail = q.name + "'s registry"
	q.layer.Rules = append(q.layer.Rules, rule)
	if u.User != nil || u.RawQuery != "" {
		q.layer.Warn(q.source, "%s's credentials for %s stay outside; if that registry needs them, pass its variable with --env", q.name, u.Host)
	}
	u.User, u.RawQuery, u.Fragment = nil, "", ""
	return u.String()
}

// showAuthority grants the certificates that the tool checks its registry by.
func (q *inquiry) showAuthority(file string) bool {
	if !filepath.IsAbs(file) || !survey.Exists(file) {
		return false
	}
	q.layer.Rules = append(q.layer.Rules, policy.Rule{Kind: policy.Read, Target: file, Source: q.source, Additive: true})
	return true
}

func (q *inquiry) set(name, value string) {
	if value != "" {
		q.layer.Rules = append(q.layer.Rules, policy.EnvRule(name+"="+value, q.source))
	}
}

func (q *inquiry) writeConfig(name, text string) error {
	if q.Home == "" {
		return nil
	}
	return survey.WriteConfig(q.Home, name, text)
}
