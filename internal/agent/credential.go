package agent

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/usher/usher/internal/policy/secret"
)

// standInSuffix ends every stand-in. Claude Code remembers that a key was
// approved by its last 20 characters.
const standInSuffix = "-usher-stand-in-only"

// A credential is a key or a login that stays outside. The agent finds standIn
// where the value was, and bind says where the value may go.
type credential struct {
	name    string // the variable, file or setting that it comes from
	standIn string
	value   func(context.Context) (string, error)

	// These are optional.
	rejected func(value string) // told that a provider answered 401
	login    *login
}

// newStandIn returns a stand-in that starts as the value does, where agents
// tell the kind of a credential by its start.
func newStandIn(value string) string {
	for _, prefix := range []string{"sk-ant-oat01-", "sk-ant-oat", "sk-ant-api03-", "sk-"} {
		if strings.HasPrefix(value, prefix) {
			return prefix + rand.Text() + standInSuffix
		}
	}
	return rand.Text() + standInSuffix
}

// fixedKey returns the credential for a value at hand, or nil if it is empty.
func fixedKey(name, value string) *credential {
	value = strings.TrimSpace(value)
	if value == "" {
		return nil
	}
	return &credential{name: name, standIn: newStandIn(value), value: secret.Fixed(value)}
}

// noKey returns the credential for an API that asks for none.
func noKey() *credential { return fixedKey(noKeyName, "none") }

const noKeyName = "none"

// variableKey returns the credential in a variable, or nil if the value is
// empty. Inside, the variable holds the stand-in.
func (p *Profile) variableKey(name, value string) *credential {
	if p.variables[name] == nil {
		if key := fixedKey(name, value); key != nil {
			p.variables[name] = key
		}
	}
	return p.variables[name]
}

// untilRejected is the age of a key that does not expire by itself.
const untilRejected time.Duration = math.MaxInt64

// commandKey returns the credential that a command prints. The command runs
// outside when the key is first needed, and again once the key is older than
// maxAge or was rejected.
func commandKey(name string, command secret.Command, maxAge time.Duration) *credential {
	k := &printedKey{name: name, command: command, maxAge: maxAge}
	return &credential{name: name, standIn: newStandIn("sk-"), value: k.value, rejected: k.forget}
}

func shellCommand(line string) secret.Command {
	return secret.Command{Argv: []string{"/bin/sh", "-c", line}}
}

type printedKey struct {
	name    string
	command secret.Command
	maxAge  time.Duration

	mu      sync.Mutex
	key     string
	printed time.Time
}

func (k *printedKey) value(ctx context.Context) (string, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.key != "" && time.Since(k.printed) < k.maxAge {
		return k.key, nil
	}
	output, err := secret.OutsideOf(ctx).Run(ctx, k.command)
	if err != nil {
		return "", fmt.Errorf("%s: %w", k.name, err)
	}
	k.key, k.printed = strings.TrimSpace(output), time.Now()
	if k.key == "" {
		return "", fmt.Errorf("%s printed no key; run it outside usher to see why", k.name)
	}
	return k.key, nil
}

func (k *printedKey) forget(key string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.key == key {
		k.key = ""
	}
}
