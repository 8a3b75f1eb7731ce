package toolchain

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy/survey"
)

// program shows the file at path with its install tree, and reports whether it
// did. A link earns that only by leading to a program.
func (s *surveyor) program(path string) bool {
	resolved, ok := s.usable(path)
	if !ok || !executable(resolved) && packageTree(resolved) == "" {
		return false
	}
	if path != resolved && packageTree(resolved) == "" && !s.shown.Holds(resolved) && !runnable(resolved) {
		return false
	}
	s.tree(filepath.Dir(resolved))
	// A link that is shown already may pass through others that are not.
	if hop, err := os.Readlink(path); err == nil && s.shown.Holds(path) {
		path = s.Dirs.Abs(hop, filepath.Dir(path))
		if s.view.Real(path) != resolved {
			path = resolved
		}
	}
	s.show(path, "program")
	return true
}

// runnable reports whether a file starts as a script, an ELF or a Mach-O file
// does. Its mode is not enough: chmod -R 700 makes private keys executable.
func runnable(file string) bool {
	head, _ := survey.Head(file, 4)
	return slices.ContainsFunc([]string{"#!", "\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}, func(magic string) bool {
		return strings.HasPrefix(string(head), magic)
	})
}

// packageTree returns the directory that holds a Node package together with
// its dependencies, which npm and pnpm install beside it.
func packageTree(path string) string {
	for _, name := range []string{"/.pnpm/", "/node_modules/"} {
		if before, _, ok := strings.Cut(path+"/", name); ok {
			return filepath.Clean(before + name)
		}
	}
	return ""
}

// tree shows what the programs in a real directory need, and reports whether
// that is a complete tree, which their links do not leave.
func (s *surveyor) tree(dir string) bool {
	if packages := packageTree(dir); packages != "" {
		s.show(packages, "node")
		return false
	}
	if !slices.Contains(binNames, filepath.Base(dir)) {
		return false
	}
	prefix := filepath.Dir(dir)
	whole, done := s.prefixes[prefix]
	if !done && prefix != "/" && prefix != "/usr" && prefix != "/usr/local" {
		s.prefixes[prefix] = false // a venv may name itself as its base
		whole = s.prefix(prefix)
		s.prefixes[prefix] = whole
	}
	return whole
}

func (s *surveyor) prefix(prefix string) bool {
	if s.view.Broad(prefix) {
		if filepath.Base(prefix) == ".local" {
			s.showParts(prefix, localParts, "PATH")
		}
		return false
	}
	// One listing answers most questions about the prefix.
	entries, _ := survey.ReadDir(prefix, maxEntries)
	has := func(path string) bool {
		name, _, deeper := strings.Cut(path, "/")
		return slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == name }) && (!deeper || survey.Exists(prefix+"/"+path))
	}
	for _, l := range layouts {
		if !has(l.marker) {
			continue
		}
		s.show(prefix, l.name)
		for _, secret := range l.secrets {
			s.hideExisting(filepath.Join(prefix, secret))
		}
		if l.name == "venv" {
			s.program(filepath.Join(prefix, "bin", "python"))
		}
		return true
	}
	if s.shown.Holds(prefix) {
		if has("etc") {
			s.hideExisting(prefix + "/etc/npmrc")
		}
		return false
	}
	s.showParts(prefix, slices.DeleteFunc(slices.Clone(prefixParts), func(part string) bool { return !has(part) }), "install tree")
	if brew, _, ok := strings.Cut(prefix+"/", "/Cellar/"); ok {
		return s.tree(filepath.Join(brew, "bin"))
	}
	homebrew := has("Cellar")
	if homebrew {
		s.showParts(prefix, brewParts, "homebrew")
	}
	return homebrew
}

// showParts shows those parts of a prefix that do not lead out of it.
func (s *surveyor) showParts(prefix string, parts []string, why string) {
	for _, part := range parts {
		if path := filepath.Join(prefix, part); strings.HasPrefix(s.view.Real(path), prefix+"/") {
			s.show(path, why)
		}
	}
}
