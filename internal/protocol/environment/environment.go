// Package environment holds a seat's declaration: its model, workspace or
// repository, sandbox, secrets, skills and MCP servers. It does no I/O.
//
// It flows one way, and each stage has its own type:
//
//	Parse, ParseStored    text to an *Environment
//	Guard.Judge           a Declaration, which adds who wrote it, to a Verdict
//	Declaration.Complete  adds the baseline
//	Guard.Admit           the last two, and then a Launch with its policy layer
//
// A nil *Environment means that none was declared. No function changes the
// value that it is given.
package environment

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/usher/usher/internal/protocol/commonly"
)

// An Environment is what a seat may use. It encodes as the JSON it came from.
type Environment struct {
	Version   int       `json:"version,omitzero"`
	Model     string    `json:"model,omitzero"`
	Effort    string    `json:"effort,omitzero"`
	Workspace Workspace `json:"workspace,omitzero"`
	Sandbox   Sandbox   `json:"sandbox,omitzero"`
	Skills    Skills    `json:"skills,omitzero"`
	MCP       []Server  `json:"mcp,omitzero"`
	Provider  *Provider `json:"provider,omitzero"`

	Repository *Repository `json:"repository,omitzero"`
	Secrets    []string    `json:"secrets,omitzero"` // names from the operator's settings

	// Warnings are what the parser found that does not work as written.
	Warnings []Problem `json:"-"`
}

// Unknown holds the keys of a stored object that usher keeps but does not use.
// It is empty, not nil, for any object that was written, so {} survives too.
type Unknown map[string]json.RawMessage

// Workspace says where the seat works.
type Workspace struct {
	Path    string   `json:"path,omitzero"`
	Seed    []string `json:"seed,omitzero"` // copied in when it is first made
	Unknown Unknown  `json:"-"`
}

// Sandbox is the confinement as declared. Environment.Confinement says what
// it comes to.
type Sandbox struct {
	Mode       Mode       `json:"mode,omitzero"`
	Trust      Trust      `json:"trust,omitzero"`
	Network    Network    `json:"network,omitzero"`
	Filesystem Filesystem `json:"filesystem,omitzero"`
	Unknown    Unknown    `json:"-"`
}

// A Mode asks for a jail, or for none.
type Mode string

// The modes that usher implements.
const (
	ModeNone      Mode = "none"
	ModeWorkspace Mode = "workspace"
	ModeReadOnly  Mode = "read-only"
	ModeBwrap     Mode = "bwrap"
)

// A Trust says who can talk to the seat. A stored declaration may hold
// another word, and every word counts as TrustPublic.
type Trust string

// TrustPublic asks for a jail and the tool floor.
const TrustPublic Trust = "public"

// Network is closed unless it says otherwise.
type Network struct {
	Policy     string   `json:"policy,omitzero"` // Restricted or Unrestricted
	AllowHosts []string `json:"allow-hosts,omitzero"`
	// AllowRegistries names package tools, as --allow-registry does.
	AllowRegistries []string `json:"allow-registries,omitzero"`
	Unknown         Unknown  `json:"-"`
}

// hosts returns the patterns that the policy and the list come to.
func (n Network) hosts() []string {
	if n.Policy == Unrestricted {
		return slices.Concat([]string{"*"}, n.AllowHosts)
	}
	return n.AllowHosts
}

// The network policies.
const (
	Restricted   = "restricted"   // only AllowHosts
	Unrestricted = "unrestricted" // any public host too
)

// Filesystem lists the paths beyond the workspace that the seat may use.
type Filesystem struct {
	ReadOutside  []string `json:"read-outside,omitzero"`
	WriteOutside []string `json:"write-outside,omitzero"`
	Unknown      Unknown  `json:"-"`
}

// Skills lists folders that the agent can read at each turn.
type Skills struct {
	Claude   []string `json:"claude,omitzero"`
	Commonly []string `json:"commonly,omitzero"` // kept; usher cannot fetch these
	Unknown  Unknown  `json:"-"`
}

// A Provider is a model service other than the adapter's own.
type Provider struct {
	ID      string          `json:"id"`
	BaseURL string          `json:"baseURL"`
	KeyFile string          `json:"keyFile"`
	API     string          `json:"api,omitzero"` // empty means openai-chat
	Models  json.RawMessage `json:"models,omitzero"`
}

// UnmarshalJSON reads a stored declaration with ParseStored, so that there is
// no second reading of one.
func (e *Environment) UnmarshalJSON(data []byte) error {
	parsed, err := ParseStored(data)
	if parsed != nil {
		*e = *parsed
	}
	return err
}

// JSON returns the declaration's one spelling. That of nil is null.
func (e *Environment) JSON() json.RawMessage {
	data, _ := json.Marshal(e) // the only raw values in it came from the parser
	return data
}

// Equal reports whether two declarations say the same.
func (e *Environment) Equal(other *Environment) bool { return bytes.Equal(e.JSON(), other.JSON()) }

// Summary returns what the environment asks for, in the terms of a heartbeat.
func (e *Environment) Summary() commonly.Confinement {
	box := e.Sandbox
	c := commonly.Confinement{
		Trust: string(box.Trust), Mode: string(box.Mode), Servers: Names(e.MCP),
		Read: box.Filesystem.ReadOutside, Write: box.Filesystem.WriteOutside, Hosts: slices.Clip(box.Network.hosts()), Secrets: e.Secrets,
	}
	if e.Workspace.Path != "" {
		c.Write = slices.Concat([]string{e.Workspace.Path}, c.Write)
	}
	for _, tool := range box.Network.AllowRegistries {
		c.Hosts = append(c.Hosts, tool+"'s registry")
	}
	if r := e.Repository; r != nil {
		c.Repository, c.Branch, c.Push = r.Path, r.Branch, r.Push
	}
	remote, _ := e.remote()
	c.Hosts = append(c.Hosts, remote...)
	return c
}

// shallow returns a copy, in which fields may be replaced but not changed.
func (e *Environment) shallow() *Environment {
	if e == nil {
		return &Environment{}
	}
	c := *e
	return &c
}

// MarshalJSON keeps the unknown keys.
func (w Workspace) MarshalJSON() ([]byte, error) {
	type known Workspace
	return join(known(w), w.Unknown)
}

// MarshalJSON keeps the unknown keys.
func (s Sandbox) MarshalJSON() ([]byte, error) {
	type known Sandbox
	return join(known(s), s.Unknown)
}

// MarshalJSON keeps the unknown keys.
func (n Network) MarshalJSON() ([]byte, error) {
	type known Network
	return join(known(n), n.Unknown)
}

// MarshalJSON keeps the unknown keys.
func (f Filesystem) MarshalJSON() ([]byte, error) {
	type known Filesystem
	return join(known(f), f.Unknown)
}

// MarshalJSON keeps the unknown keys.
func (s Skills) MarshalJSON() ([]byte, error) {
	type known Skills
	return join(known(s), s.Unknown)
}

// join encodes a struct's fields and the unknown keys as one object.
func join[T any](known T, unknown Unknown) ([]byte, error) {
	head, err := json.Marshal(known)
	if err != nil || len(unknown) == 0 {
		return head, err
	}
	tail, err := json.Marshal(unknown)
	if err != nil || string(head) == "{}" {
		return tail, err
	}
	return slices.Concat(head[:len(head)-1], []byte(","), tail[1:]), nil
}
