package core

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/usher/usher/internal/hub/store"
	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/protocol/environment"
	"github.com/usher/usher/internal/sys/printable"
)

// A Declaration says how a seat should run. What it leaves out stays as it is.
type Declaration struct {
	Runtime *commonly.Runtime `json:"runtime"`
	// Environment is JSON or YAML. JSON's null withdraws the declaration.
	Environment json.RawMessage `json:"environment"`
	Wake        *Wake           `json:"wakeOnMessage"`

	// Typed says that a person wrote Environment, whose text is then kept.
	Typed bool `json:"-"`
	// Base is the Revision that the author saw, if a change since should stop this one.
	Base string `json:"-"`
}

// Revision names the state of an agent's declaration.
func Revision(a store.Agent) string {
	return digest(fmt.Sprintf("%q %q %q", a.Runtime, a.Environment, a.EnvironmentText))[:idLength]
}

// Cleared stands for a declaration that was withdrawn. A daemon that is sent
// none may keep what it has.
const Cleared = `{"version":1}`

// Wake asks for the messages that do not mention the seat.
type Wake struct {
	Enabled   bool `json:"enabled"`
	HumanOnly bool `json:"humanOnly,omitempty"`
}

// apply checks the declaration's form. Whether the seat may have what it asks
// for is for the daemon's guard to say, as the daemon does not trust the hub.
func (d Declaration) apply(a *store.Agent, m *store.Member) error {
	if d.Wake != nil {
		switch {
		case !d.Wake.Enabled:
			m.Wake = store.WakeNever
		case d.Wake.HumanOnly:
			m.Wake = store.WakePeople
		default:
			m.Wake = store.WakeAlways
		}
	}
	if d.Runtime != nil {
		r := *d.Runtime
		if err := checkRuntime(r); err != nil {
			return err
		}
		r.RuntimeType, r.Host = cmp.Or(r.RuntimeType, a.Runtime.RuntimeType), cmp.Or(r.Host, a.Runtime.Host)
		a.Runtime = r
	}
	return d.applyEnvironment(a)
}

func (d Declaration) applyEnvironment(a *store.Agent) error {
	before := a.Environment
	switch text := string(bytes.TrimSpace(d.Environment)); {
	case text == "" && !d.Typed:
		return nil
	case !saysNothing(text):
		env, err := environment.Parse(d.Environment)
		if err != nil {
			return badDeclaration("invalid_environment_spec", "config.environment", err)
		}
		a.Environment = string(env.JSON())
	case before != "":
		a.Environment = Cleared
	}
	if d.Typed {
		a.EnvironmentText = string(d.Environment)
	} else if a.Environment != before {
		a.EnvironmentText = ""
	}
	return nil
}

// saysNothing reports whether text holds no more than comments and a null.
func saysNothing(text string) bool {
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		if !slices.Contains([]string{"", "---", "null", "~"}, strings.TrimSpace(line)) {
			return false
		}
	}
	return true
}

func checkRuntime(r commonly.Runtime) error {
	if r.Adapter != "" && (len(r.Adapter) > maxName || !spelled(r.Adapter, "-")) {
		return Invalid("config.runtime.adapter", "must be an adapter's name, such as claude, codex, pi or stub").as("invalid_config")
	}
	if _, err := new(environment.Environment).WithModel(r.Model, r.Effort); err != nil {
		return badDeclaration("invalid_config", "config.runtime", err)
	}
	return cmp.Or(optionalLine("config.runtime.runtimeType", r.RuntimeType, maxName), optionalLine("config.runtime.host", r.Host, maxName))
}

func badDeclaration(code, field string, err error) *Refusal {
	r := refuse(http.StatusBadRequest, code, "%s is not valid: %s", field, printable.Line(err.Error())).at(field)
	r.Problems, _ = errors.AsType[environment.Problems](err)
	return r
}

// overlay returns the stored environment with the new one's model and effort,
// if those are all that the new one holds. Otherwise it returns the new one.
func overlay(stored string, declared json.RawMessage) json.RawMessage {
	var only struct{ Model, Effort string }
	strict := json.NewDecoder(bytes.NewReader(declared))
	strict.DisallowUnknownFields()
	if strict.Decode(&only) != nil || only.Model+only.Effort == "" {
		return declared
	}
	env, err := environment.ParseStored([]byte(stored))
	if err == nil {
		env, err = env.WithModel(only.Model, only.Effort)
	}
	if err != nil {
		return declared // Parse will name what is wrong with it
	}
	return env.JSON()
}
