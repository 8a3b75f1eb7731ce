// Package dirs says where the user's home and usher's own files are.
package dirs

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// An Environ is a list of NAME=VALUE entries, in which the last one wins.
type Environ []string

// Lookup returns a variable's value, and whether it is set.
func (e Environ) Lookup(name string) (string, bool) {
	for _, entry := range slices.Backward(e) {
		if len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns a variable's value, or "" when it is not set.
func (e Environ) Get(name string) string {
	value, _ := e.Lookup(name)
	return value
}

// Dirs holds absolute paths. None of them need exist yet.
type Dirs struct {
	Home   string // the user's real home
	Config string // usher's settings
	State  string // everything else that usher stores
	// Trial names a run of usher verify, whose sandboxes are kept apart from the user's.
	Trial string
}

// Live returns where sandboxes keep their homes, sockets and log.
func (d Dirs) Live() string {
	if d.Trial == "" {
		return d.State
	}
	return filepath.Join(d.State, "trials", d.Trial)
}

// Find reads the directories from HOME, USHER_HOME and the XDG variables.
func Find(env Environ) (Dirs, error) {
	home := env.Get("HOME")
	if !filepath.IsAbs(home) {
		return Dirs{}, errors.New("HOME is not set to an absolute path; set it to your home directory")
	}
	d := Dirs{Home: filepath.Clean(home)}
	if trial := env.Get("USHER_TRIAL"); trial != "" {
		d.Trial = Slug(trial)
	}
	if own := env.Get("USHER_HOME"); own != "" {
		own, err := filepath.Abs(d.Expand(own))
		d.Config, d.State = own, own
		return d, err
	}
	xdg := func(name, fallback string) string {
		base := d.Expand(env.Get(name))
		if !filepath.IsAbs(base) { // the specification says to ignore a relative one
			base = filepath.Join(d.Home, fallback)
		}
		return filepath.Join(base, "usher")
	}
	d.Config, d.State = xdg("XDG_CONFIG_HOME", ".config"), xdg("XDG_STATE_HOME", ".local/state")
	return d, nil
}

// Current returns the directories of this process.
func Current() (Dirs, error) { return Find(os.Environ()) }

// Expand replaces a leading ~ with the home directory.
func (d Dirs) Expand(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		return d.Home + path[1:]
	}
	return path
}

// Abs returns a path that a user typed as a clean absolute one.
func (d Dirs) Abs(path, base string) string {
	if path = d.Expand(path); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(base, path)
}

// Short replaces the home directory with ~, for display.
func (d Dirs) Short(path string) string {
	if rest, ok := strings.CutPrefix(path, d.Home); ok && (rest == "" || rest[0] == '/') {
		return "~" + rest
	}
	return path
}

// Key returns a file name that stands for a path: readable, short, and
// different for each path.
func Key(path string) string {
	sum := sha256.Sum256([]byte(path))
	return fmt.Sprintf("%s-%x", Slug(filepath.Base(path)), sum[:8])
}

// Slug returns a short form of s that is safe as a file name.
func Slug(s string) string {
	s = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '_' {
			return r
		}
		return '-'
	}, s)
	if s = strings.Trim(s[:min(len(s), 24)], "-"); s == "" {
		return "x"
	}
	return s
}
