package gitremote

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/usher/usher/internal/policy/secret"
	"github.com/usher/usher/internal/sys/dirs"
)

// ErrNoLogin means that the helpers ran and gave nothing.
var ErrNoLogin = errors.New("your git credential helper has none")

// A Login is what a credential helper gives.
type Login struct{ User, Password string }

// A Helper asks the user's git credential helpers, outside.
type Helper struct {
	Env dirs.Environ
	// Settings are keys and values, in turn, to add to the user's git config.
	Settings []string
}

// Login returns the one for an address. It neither stores nor erases any.
func (h Helper) Login(ctx context.Context, a Address) (Login, error) {
	run := secret.OutsideOf(ctx).Run
	// A prompt would land in the agent's screen.
	env := append(ConfigEnv(h.Env, h.Settings), "GIT_TERMINAL_PROMPT=0", "GIT_ASKPASS=", "GCM_INTERACTIVE=never")
	config, err := run(ctx, secret.Command{Argv: []string{"git", "config", "--list", "--null"}, Env: env})
	if err != nil {
		return Login{}, fmt.Errorf("your git config cannot be read: %w", err)
	}
	fill := secret.Command{Argv: []string{"git", "credential", "fill"}, Env: env, Stdin: "url=" + a.String() + "\n\n"}
	for entry := range strings.SplitSeq(config, "\x00") {
		if key, line, _ := strings.Cut(entry, "\n"); mayServe(key, a) {
			fill.Starts = append(fill.Starts, h.words(line)...)
		}
	}
	answer, err := run(ctx, fill)
	if errors.Is(err, secret.ErrWritable) {
		return Login{}, fmt.Errorf("your git credential helper was not run: %w", err)
	}
	var login Login
	for line := range strings.SplitSeq(answer, "\n") {
		switch key, value, _ := strings.Cut(line, "="); key {
		case "username":
			login.User = value
		case "password":
			login.Password = value
		}
	}
	if err != nil || login.Password == "" { // what a helper printed may hold a password
		return Login{}, fmt.Errorf("%w for %s; set credential.helper in your global git config, and run git fetch outside to store one", ErrNoLogin, a.Host)
	}
	return login, nil
}

// mayServe reports whether a key names a helper that is not for another host.
func mayServe(key string, a Address) bool {
	if !strings.HasPrefix(key, "credential.") || !strings.HasSuffix(key, ".helper") {
		return false
	}
	scope, err := url.Parse(strings.TrimSuffix(strings.TrimPrefix(key, "credential."), ".helper"))
	return err != nil || strings.Contains(scope.Host, "*") || strings.Contains(a.Host, strings.ToLower(strings.TrimSuffix(scope.Hostname(), ".")))
}

// words returns each word of a helper's shell line, since a script can be an
// argument, and the program that git makes of a short name.
func (h Helper) words(line string) []string {
	line = strings.ReplaceAll(os.Expand(line, h.Env.Get), "~/", h.Env.Get("HOME")+"/")
	words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n!\"'`;&|<>(){}=", r) })
	if len(words) > 0 && !strings.Contains(words[0], "/") {
		words = append(words, "git-credential-"+words[0])
	}
	// A path with a space in it is between quotes, or escaped.
	return append(words, strings.FieldsFunc(strings.ReplaceAll(line, `\`, ""), func(r rune) bool { return strings.ContainsRune(`!"'`, r) })...)
}

// ConfigEnv returns the variables that add settings, given as keys and values
// in turn, to those that env already passes to git.
func ConfigEnv(env dirs.Environ, settings []string) []string {
	if len(settings) == 0 {
		return nil
	}
	count, _ := strconv.Atoi(env.Get("GIT_CONFIG_COUNT"))
	var added []string
	for ; len(settings) > 1; settings = settings[2:] {
		added = append(added, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", count, settings[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", count, settings[1]))
		count++
	}
	return append(added, "GIT_CONFIG_COUNT="+strconv.Itoa(count))
}
