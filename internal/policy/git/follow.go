package git

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// Findings are git's rules, and what they were made from.
type Findings struct {
	Layer  policy.Layer
	Inputs []Input
	Trees  []Tree
}

// An Input is a file whose change may call for new rules in some directories.
type Input struct {
	Path  string
	Trees []string
	was   fs.FileInfo // nil if it was missing
}

// A Tree is a work tree with its git directories.
type Tree struct{ Top, Git, Common string }

// Index returns the path of the tree's index.
func (t Tree) Index() string { return t.Git + "/index" }

// IsLayer reports whether a layer came from Survey.
func IsLayer(l policy.Layer) bool {
	return l.Origin == policy.Builtin && len(l.Rules) > 0 && l.Rules[0].Source == source
}

// follow comes before the files are read.
func (s *surveyor) follow(trees []string, files ...string) {
	for _, file := range files {
		if s.ByName {
			info, _ := os.Lstat(file)
			s.inputs = append(s.inputs, Input{file, slices.Compact(slices.Clone(trees)), info})
		}
	}
}

// Stale reports whether an input has changed since the survey.
func (f Findings) Stale() bool {
	return slices.ContainsFunc(f.Inputs, func(in Input) bool {
		now, _ := os.Lstat(in.Path)
		if now == nil || in.was == nil {
			return (now == nil) != (in.was == nil)
		}
		return !os.SameFile(now, in.was) || now.Size() != in.was.Size() || !now.ModTime().Equal(in.was.ModTime())
	})
}

// TreeOf returns the innermost work tree that holds a file, other than one of git's own.
func (f Findings) TreeOf(path string) (found Tree, ok bool) {
	for _, t := range f.Trees {
		if policy.Within(path, t.Common) {
			return Tree{}, false
		} else if policy.Within(path, t.Top) && len(t.Top) > len(found.Top) {
			found, ok = t, true
		}
	}
	return found, ok
}

// Renew surveys again for a running sandbox. That may have written what is
// read, so nothing new is granted, and what was protected stays so.
func (f Findings) Renew(req Request) Findings {
	for _, t := range f.Trees[:min(len(f.Trees), maxEntries)] {
		req.known = append(req.known, t.Top)
	}
	next := Survey(req)
	protects := func(r policy.Rule) bool { return r.Kind == policy.Protect }
	rules := slices.DeleteFunc(next.Layer.Rules, func(r policy.Rule) bool { return !protects(r) })
	fresh := make(map[string]bool, len(rules))
	for _, r := range rules {
		fresh[r.Target] = true
	}
	for _, r := range f.Layer.Rules {
		replaced := fresh[r.Target] || r.Holding == policy.HoldPointer && isDir(r.Target)
		if !protects(r) || !replaced && len(rules) < 4*maxVisits {
			rules = append(rules, r)
		}
	}
	next.Layer.Rules = rules
	for _, t := range f.Trees {
		if len(next.Trees) < maxEntries && !slices.ContainsFunc(next.Trees, func(n Tree) bool { return n.Top == t.Top }) {
			next.Trees = append(next.Trees, t)
		}
	}
	return next
}

// awaitRepository protects the one that git init would make.
func (s *surveyor) awaitRepository(top string) {
	if git := top + "/.git"; !survey.Exists(git) && isDir(top) {
		s.follow([]string{top}, git+"/config")
		s.awaitGitDir(git, top)
	}
}

func (s *surveyor) awaitGitDir(git, tree string) {
	s.layer.Rules = append(s.layer.Rules, policy.Rule{Kind: policy.Protect, Target: git + "/config", Source: source, Holding: policy.HoldConfig, Pointer: tree})
	s.layer.Hold(policy.HoldHooks, source, git+"/hooks")
	s.layer.Hold(policy.Refuse, source, git+"/commondir")
}

// awaitSubmodule protects the one that git submodule update would make.
func (s *surveyor) awaitSubmodule(repo repository, name, path string) {
	tree, git := filepath.Join(repo.top, path), filepath.Join(repo.git, "modules", name)
	if !filepath.IsLocal(name) || !filepath.IsLocal(path) || tree == repo.top || !s.view.Writable(git) {
		return
	}
	if !isGitDir(git) {
		s.awaitGitDir(git, tree)
	}
	if rel, err := filepath.Rel(tree, git); err == nil && !survey.Exists(tree+"/.git") {
		s.pointer(tree+"/.git", "gitdir: "+rel)
	}
}

// pointer protects a file that git may make, rewrite and remove, with this line in it.
func (s *surveyor) pointer(path, line string) {
	if _, safe := s.view.Follow(path); !safe && !strings.Contains(line, "\n") {
		s.layer.Rules = append(s.layer.Rules, policy.Rule{Kind: policy.Protect, Target: path, Source: source, Holding: policy.HoldPointer, Pointer: line})
	}
}

// protectPointer protects the .git of a linked worktree or a submodule.
func (s *surveyor) protectPointer(dotGit, top, git string) {
	if top == s.repo.top || git == dotGit || strings.Contains(git, "\n") {
		s.protect(policy.Refuse, dotGit)
	} else {
		s.pointer(dotGit, "gitdir: "+git)
	}
}

func (s *surveyor) guardWorktreePointers(git, tree string) {
	if git == s.repo.git || !s.ByName {
		s.protect(policy.Refuse, git+"/commondir", git+"/gitdir")
		return
	}
	s.pointer(git+"/commondir", "../..")
	s.pointer(git+"/gitdir", "") // git may write a new one, which leads to no program
	// Without commondir, git would obey these.
	s.protect(policy.Refuse, git+"/config", git+"/hooks")
	if tree != "" && !survey.Exists(tree+"/.git") {
		s.pointer(tree+"/.git", "gitdir: "+git)
	}
}
