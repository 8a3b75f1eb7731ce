package secret

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

// A Setting is a secret as the user writes it, in a flag or a settings file.
type Setting struct {
	Name     string // the variable that holds the stand-in inside
	Source   string
	Hosts    []string
	Requests []string
	// OnRequest keeps it out of sandboxes that do not ask for it by name.
	OnRequest bool

	// At most one of these gives the value. With none, the variable Name does.
	Env     string
	File    string // absolute
	Command []string
}

// FlagUsage is the form of --secret.
const FlagUsage = "NAME=HOST[:PORT][,HOST...]"

// ParseFlag reads the argument of --secret. A name alone gives a Setting with no
// hosts. No error repeats the argument, where a value may stand by mistake.
func ParseFlag(text string, env dirs.Environ) (Setting, error) {
	name, hosts, hasHosts := strings.Cut(text, "=")
	s := Setting{Name: name, Source: "--secret"}
	isValue := func(part string) bool {
		return slices.ContainsFunc(env, func(entry string) bool { return strings.HasSuffix(entry, "="+part) })
	}
	if !IsName(name) || isValue(name) {
		return s, errors.New("--secret takes a variable's name, not its value; write " + FlagUsage)
	}
	if !hasHosts {
		return s, nil
	}
	if hosts == "" || hosts == env.Get(name) {
		return s, fmt.Errorf("--secret %s needs hosts after the =, and takes the value from the variable; write %s", name, FlagUsage)
	}
	for i, host := range strings.Split(hosts, ",") {
		host = strings.TrimSpace(host)
		_, err := ParseHost(host)
		switch {
		case err == nil:
			s.Hosts = append(s.Hosts, host)
		case strings.HasPrefix(host, "*") || strings.HasPrefix(host, "http") && !strings.Contains(host, "@"):
			return s, fmt.Errorf("--secret %s: %w", name, err)
		default:
			return s, fmt.Errorf("--secret %s: entry %d is not a host; write %s", name, i+1, FlagUsage)
		}
	}
	return s, nil
}

// Merge adds a setting in place of any other of its name. Where one source
// names it twice, as a repeated flag does, the hosts add up.
func Merge(settings []Setting, s Setting) []Setting {
	i := slices.IndexFunc(settings, func(old Setting) bool { return old.Name == s.Name })
	if i < 0 {
		return append(settings, s)
	}
	if settings[i].Source == s.Source {
		s.Hosts = slices.Concat(settings[i].Hosts, s.Hosts)
	}
	settings[i] = s
	return settings
}

// Variables returns those that may hold the value outside.
func (s Setting) Variables() []string { return slices.Compact([]string{s.Name, cmp.Or(s.Env, s.Name)}) }

// IsName reports whether a shell would take name for a variable's.
func IsName(name string) bool {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
	return name != "" && strings.Contains(letters, name[:1]) && strings.Trim(name, letters+"0123456789") == ""
}

// Secret returns the secret with a new stand-in. It fails if the variable or
// the file has no value. A command is not run until its value is wanted.
func (s Setting) Secret(env dirs.Environ) (Secret, error) {
	out := Secret{Name: s.Name, Source: s.Source, Variable: s.Name, StandIn: NewStandIn(""), AtLaunch: true}
	for _, host := range s.Hosts {
		out.Scopes = append(out.Scopes, Scope{Host: host, Requests: s.Requests})
	}
	switch {
	case s.Command != nil:
		c := &commandValue{argv: s.Command}
		out.Value, out.Rejected = c.get, c.reject
		return out, nil
	case s.File != "":
		out.Files, out.Value = []string{s.File}, s.readFile
	default:
		variable := cmp.Or(s.Env, s.Name)
		out.Value = func(context.Context) (string, error) {
			return checkValue(env.Get(variable), "the variable "+variable, "export it before you start usher")
		}
	}
	_, err := out.Value(context.Background())
	if err != nil {
		err = out.NoValue(err)
	}
	return out, err
}

// readFile reads the file anew each time, as another program may rotate it.
func (s Setting) readFile(context.Context) (string, error) {
	data, err := survey.ReadFile(s.File)
	if err != nil {
		return "", fmt.Errorf("%w; put the value in that file", err)
	}
	return checkValue(strings.TrimPrefix(string(data), "\ufeff"), s.File, "put the value alone in it, as UTF-8")
}

func checkValue(value, where, hint string) (string, error) {
	value = strings.TrimSpace(value)
	if value == "" {
		return "", fmt.Errorf("%s is empty; %s", where, hint)
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return "", fmt.Errorf("%s holds several lines or a control character, which no header can carry; %s", where, hint)
	}
	return value, nil
}

// A commandValue keeps what a command printed until a host rejects it.
type commandValue struct {
	argv []string

	mu    sync.Mutex
	value string
	err   error
	ran   time.Time
	stale bool
}

func (c *commandValue) get(ctx context.Context) (string, error) {
	const minInterval = time.Second // the sandbox can provoke a 401 at will
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ran.IsZero() || (c.stale || c.err != nil) && time.Since(c.ran) >= minInterval {
		c.value, c.err = OutsideOf(ctx).Run(ctx, Command{Argv: c.argv})
		if c.err == nil {
			c.value, c.err = checkValue(c.value, "the output of "+c.argv[0], "have it print the value alone")
		}
		c.ran, c.stale = time.Now(), false
	}
	return c.value, c.err
}

func (c *commandValue) reject(value string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stale = c.stale || value == c.value
}
