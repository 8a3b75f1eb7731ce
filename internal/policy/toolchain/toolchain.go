// Package toolchain works out which of the user's programs a sandbox needs to
// see, read-only, for builds and tests to work as they do outside.
package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

const (
	source = "toolchain"

	maxPathDirs = 256
	maxEntries  = 1024 // examined in one directory
)

// A Request describes the sandbox that the programs are to work in.
type Request struct {
	Dirs      dirs.Dirs
	Env       dirs.Environ // the variables outside
	Workspace string       // the base of a relative path in Programs
	Programs  []string     // what the sandbox is to start: names or paths
	Roots     []string     // all real writable roots
	// Home is where the private home is kept. Registries puts settings for the
	// tools there, unless it is "".
	Home string
}

type surveyor struct {
	Request
	view      *survey.View
	layer     policy.Layer
	shown     survey.Trees    // real paths that a rule brings in
	prefixes  map[string]bool // those already examined, and whether each is complete
	piecemeal map[string]bool // directories that are shown entry by entry
}

// Survey returns the toolchains' rules. It starts no process, walks no tree,
// and derives nothing from a link or a file in a writable root.
func Survey(req Request) policy.Layer {
	s := &surveyor{
		Request: req, view: survey.New(req.Dirs, req.Roots), layer: policy.Layer{Origin: policy.Builtin},
		shown: make(survey.Trees), prefixes: make(map[string]bool), piecemeal: make(map[string]bool),
	}
	for _, dir := range systemDirs {
		s.shown[dir] = true
	}
	for _, m := range managers {
		s.manager(m)
	}
	for _, name := range treeVariables {
		if dir := req.Env.Get(name); filepath.IsAbs(dir) {
			s.layer.Add(policy.Env, source, name)
			s.binDir(filepath.Join(dir, "bin"), name)
		}
	}
	for _, dir := range searchPath(req.Env) {
		s.binDir(dir, "PATH")
	}
	for _, name := range req.Programs {
		s.command(name)
	}
	s.layer.Add(policy.Env, source, buildVariables...)
	s.certificates()
	s.preferences()
	if path := s.redirectInstalls(s.redirectFnm(req.Env.Get("PATH"))); path != req.Env.Get("PATH") {
		s.set("PATH", path)
	}
	s.hideSecrets()
	return s.layer
}

// searchPath returns the absolute directories on PATH.
func searchPath(env dirs.Environ) []string {
	var out []string
	wsl := env.Get("WSL_DISTRO_NAME") != ""
	for _, dir := range filepath.SplitList(env.Get("PATH")) {
		if drive, ok := strings.CutPrefix(dir, "/mnt/"); wsl && ok && strings.IndexByte(drive, '/') == 1 {
			continue // slow to look at, and Windows programs cannot run inside
		}
		if dir = filepath.Clean(dir); filepath.IsAbs(dir) && !slices.Contains(out, dir) && len(out) < maxPathDirs {
			out = append(out, dir)
		}
	}
	return out
}

// usable returns where path leads, and whether a rule may be derived from it.
func (s *surveyor) usable(path string) (string, bool) {
	resolved, trusted := s.view.Follow(path)
	return resolved, trusted && !s.view.Broad(resolved) && !s.view.Own(resolved)
}

// show makes path readable, under that name and at the place it leads to.
func (s *surveyor) show(path, why string) {
	resolved, ok := s.usable(path)
	if !ok || s.piecemeal[resolved] || s.shown.Holds(resolved) && (path == resolved || s.shown.Holds(path)) || !survey.Exists(resolved) {
		return
	}
	s.shown[resolved] = true
	s.layer.Rules = append(s.layer.Rules, policy.Rule{Kind: policy.Read, Target: path, Source: source, Detail: why})
}

func (s *surveyor) hide(path string) {
	s.layer.Rules = append(s.layer.Rules, policy.Rule{Kind: policy.Hide, Target: path, Source: source, Latent: true})
}

func (s *surveyor) manager(m manager) {
	dir := s.Env.Get(m.variable)
	moved := filepath.IsAbs(dir)
	if dir == "0" { // Playwright's word for "in node_modules"
		s.layer.Add(policy.Env, source, m.variable)
	}
	if !moved {
		dir = filepath.Join(s.Dirs.Home, m.dir)
	}
	if !survey.Exists(dir) {
		return
	}
	resolved, ok := s.usable(dir)
	if moved {
		s.layer.Add(policy.Env, source, m.variable)
	}
	if !ok {
		return
	}
	s.layer.Add(policy.Env, source, m.env...)
	if m.parts[0] == "*" {
		s.prefixes[resolved], s.piecemeal[resolved] = false, true
	} else if !m.partial {
		s.prefixes[resolved] = true // the table says all that it needs
	}
	var parts []string
	for _, part := range m.parts {
		parts = append(parts, slices.DeleteFunc(expand(dir, part), func(name string) bool { return slices.Contains(m.caches, name) })...)
	}
	if !policy.Within(dir, s.Dirs.Home) {
		parts = slices.Concat(parts, m.expects)
	}
	for _, part := range parts {
		s.show(filepath.Join(dir, part), m.name)
	}
	for _, file := range m.files {
		s.show(filepath.Join(s.Dirs.Home, file), m.name)
	}
	if m.name == "mise" { // its record of trust stays outside, and inside a project's file can do no harm
		s.set("MISE_TRUSTED_CONFIG_PATHS", s.Workspace)
	}
}

// expand returns the paths below dir that fit a pattern. It follows no link.
func expand(dir, pattern string) (found []string) {
	if !strings.Contains(pattern, "*") {
		return []string{pattern}
	}
	first, rest, deeper := strings.Cut(pattern, "/")
	entries, _ := survey.ReadDir(dir, maxEntries)
	for _, e := range entries {
		if fits, _ := filepath.Match(first, e.Name()); fits && !deeper {
			found = append(found, e.Name())
		} else if fits && e.IsDir() && len(found) < maxEntries {
			for _, below := range expand(dir+"/"+e.Name(), rest) {
				found = append(found, e.Name()+"/"+below)
			}
		}
	}
	return found
}

func (s *surveyor) set(name, value string) {
	s.layer.Rules = append(s.layer.Rules, policy.EnvRule(name+"="+value, source))
}

// binDir shows a directory of programs and what they need.
func (s *surveyor) binDir(dir, why string) {
	resolved, ok := s.usable(dir)
	if !ok || !survey.Exists(resolved) {
		return
	}
	// Another project's sandbox may have swapped its bin for a link.
	name := filepath.Base(resolved)
	if name != filepath.Base(dir) && !slices.Contains(binNames, name) && !s.shown.Holds(resolved) {
		s.layer.Notes = append(s.layer.Notes, policy.Note{Level: policy.Info, Source: source,
			Message: dir + " is on " + why + " but leads to " + resolved + "; pass --allow-read with it to use its programs"})
		return
	}
	// Packaged directories hold thousands of links, all into their own tree.
	packaged := resolved != "/usr/local/bin" && slices.ContainsFunc(systemDirs, func(sys string) bool { return policy.Within(resolved, sys) })
	whole := s.tree(resolved)
	if parent := filepath.Dir(dir); dir != resolved && s.shown[s.view.Real(parent)] {
		s.show(parent, why)
	}
	s.show(dir, why)
	if packaged || whole || name == "shims" {
		return
	}
	entries, _ := survey.ReadDir(resolved, maxEntries)
	for _, e := range entries {
		if e.Type() != fs.ModeSymlink {
			continue
		}
		// Most are second names for a program beside them.
		if link := resolved + "/" + e.Name(); filepath.Dir(s.view.Real(link)) != resolved {
			s.program(link)
		}
	}
}

// command shows a program that the sandbox is to start, and its interpreter.
func (s *surveyor) command(name string) {
	for range 4 { // the kernel's bound on interpreters of interpreters
		path := s.Dirs.Abs(name, s.Workspace)
		if !strings.Contains(name, "/") {
			path = lookPath(s.Env, name)
		}
		if !filepath.IsAbs(path) || !s.program(path) {
			return
		}
		head, _ := survey.Head(path, 256)
		line, _, _ := strings.Cut(string(head), "\n")
		line, script := strings.CutPrefix(line, "#!")
		words := strings.Fields(line)
		if !script || len(words) == 0 || !filepath.IsAbs(words[0]) {
			return
		}
		name = words[0]
	}
}

func lookPath(env dirs.Environ, name string) string {
	for _, dir := range searchPath(env) {
		if path := filepath.Join(dir, name); executable(path) {
			return path
		}
	}
	return ""
}

func executable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// certificates keeps a company's certificate authority trusted inside.
func (s *surveyor) certificates() {
	for _, name := range certificateVariables {
		if path := s.Env.Get(name); filepath.IsAbs(path) {
			s.layer.Add(policy.Env, source, name)
			s.show(path, name)
		}
	}
}

// redirectInstalls gives go install and cargo install a place in the private
// home, when their usual one is the user's own and so read-only. It returns PATH.
func (s *surveyor) redirectInstalls(path string) string {
	root := filepath.Join(s.Dirs.Home, installRoot)
	before := len(s.layer.Rules)
	for _, in := range installers {
		if s.shown[s.view.Real(filepath.Join(s.Dirs.Home, in.usual))] {
			s.set(in.variable, filepath.Join(root, in.below))
		}
	}
	if len(s.layer.Rules) > before {
		path += ":" + filepath.Join(root, "bin")
	}
	return path
}

func (s *surveyor) hideSecrets() {
	for _, file := range homeSecrets {
		s.hide(s.Dirs.Home + "/" + file)
	}
	for _, file := range systemSecrets {
		s.hideExisting(file)
	}
	for _, secret := range movedSecrets {
		if path := s.Env.Get(secret.variable); filepath.IsAbs(path) {
			s.hideExisting(filepath.Join(path, secret.file))
		}
	}
}

func (s *surveyor) hideExisting(path string) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		s.hide(path)
	}
}
