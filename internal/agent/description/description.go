// Package description reads the files that describe an agent as data: usher's
// own, and the user's in agents/NAME.json. docs/more-agents.md has the format.
package description

import (
	"bytes"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/jsonfile"
)

const version = 1

//go:embed builtin/*.json
var builtin embed.FS

// An Agent is the content of one file. Its paths start with ~/.
type Agent struct {
	Name string `json:"-"` // the file's, without .json

	Version  int      `json:"version"`
	Programs []string `json:"programs"` // besides Name
	// HomeVariable is a variable that the agent takes for the home directory.
	HomeVariable string `json:"homeVariable"`

	State   []string        `json:"state"`
	Carry   []string        `json:"carry"`
	Copy    map[string]File `json:"copy"`
	Protect []string        `json:"protect"` // relative to a writable root
	// Instructions is the user's file of instructions, which gains the briefing.
	Instructions string `json:"instructions"`

	EnvFiles  []string          `json:"envFiles"`
	Variables []string          `json:"variables"`
	Set       map[string]string `json:"set"`
	Arguments []string          `json:"arguments"`

	Secrets []Secret `json:"secrets"`
	SignIn  string   `json:"signIn"`
}

// A File is a JSON file that is copied in, with stand-ins for its secrets.
type File struct {
	Paths []string `json:"paths"` // each name that it can have, weakest first
	// Omit lists members that may hold other secrets.
	Omit []Pointer `json:"omit"`
	// Credentials marks a file of which only stand-ins and Keep are copied.
	Credentials bool      `json:"credentials"`
	Keep        []Pointer `json:"keep"`
	// With replaces members at the top.
	With map[string]json.RawMessage `json:"with"`
}

// A Secret is an API, and the places where the agent looks for its credentials.
type Secret struct {
	URL      []Source `json:"url"` // the first that has a value counts
	Keys     []Source `json:"keys"`
	Commands []Source `json:"commands"` // shell commands that print a key
	Login    *Login   `json:"login"`
	Requests []string `json:"requests"` // under the URL; by default, those of a model API
	// Providers gives, by what a * stands for, the sources that come after these.
	Providers map[string]Provider `json:"providers"`
}

// A Provider is what an agent knows of an API without being told.
type Provider struct {
	URL  []Source `json:"url"`
	Keys []Source `json:"keys"`
}

// A Login says where a copied file keeps OAuth tokens.
type Login struct {
	File     string `json:"file"`
	Access   string `json:"access"`
	Refresh  string `json:"refresh"`
	Expires  string `json:"expires"` // in Unix milliseconds
	TokenURL string `json:"tokenURL"`
	// Also lists whole requests to other hosts, as "GET https://host/path".
	Also []string `json:"also"`
}

// Dir returns the directory of the user's own files, given usher's config.
func Dir(config string) string { return filepath.Join(config, "agents") }

// BuiltinNames lists the agents that usher describes itself.
func BuiltinNames() []string {
	entries, _ := builtin.ReadDir("builtin")
	return namesOf(entries)
}

// UserNames lists the agents that the user describes in dir.
func UserNames(dir string) []string {
	entries, _ := os.ReadDir(dir + "/") // the slash refuses a pipe
	return namesOf(entries)
}

func namesOf(entries []fs.DirEntry) (names []string) {
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, name)
		}
	}
	return names
}

// Builtin returns one of BuiltinNames.
func Builtin(name string) (*Agent, error) {
	raw, err := builtin.ReadFile("builtin/" + name + ".json")
	if err != nil {
		return nil, err
	}
	return parse(name+".json", raw)
}

// Load returns one of UserNames.
func Load(dir, name string) (*Agent, error) {
	path := filepath.Join(dir, name+".json")
	raw, err := jsonfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, raw)
}

func parse(path string, raw []byte) (*Agent, error) {
	doc, err := jsonfile.Parse(path, raw)
	if err != nil {
		return nil, err
	}
	a := &Agent{Name: strings.TrimSuffix(filepath.Base(path), ".json")}
	if given := doc.Root.Get("version"); given == nil || given.Text != fmt.Sprint(version) {
		return nil, fmt.Errorf(`%s: this usher reads agent files with "version": %d; add that, or update usher`, path, version)
	}
	decoder := json.NewDecoder(bytes.NewReader(doc.JSON()))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(a); err == nil {
		err = a.check()
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		err = fmt.Errorf("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s; docs/more-agents.md lists the keys", path, strings.TrimPrefix(err.Error(), "json: "))
	}
	return a, nil
}

// Starts reports whether a program of this name starts the agent.
func (a *Agent) Starts(program string) bool {
	return program == a.Name || slices.Contains(a.Programs, program)
}
