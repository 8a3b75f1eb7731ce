// Package git works out what git needs in a sandbox, and which of git's
// files a sandbox must not change because git would run them outside.
package git

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
)

const source = "git"

// A Request describes the sandbox that git is to work in.
type Request struct {
	Dirs      dirs.Dirs
	Env       dirs.Environ // the variables outside
	Workspace string       // a real path, or "" for none
	Roots     []string     // all real writable roots, the workspace included
	Connect   []string     // argv, inside, that joins stdio to the HOST and PORT appended to it
	SSHAgent  bool         // the socket that SSH_AUTH_SOCK names is granted
	ByName    bool         // the gate runs, so a name that is not there yet can be protected

	known []string // work trees that an earlier survey found
}

type surveyor struct {
	Request
	view    *survey.View
	layer   policy.Layer
	inputs  []Input
	trees   []Tree
	repo    repository // the workspace's; zero if it has none
	global  config
	visits  int               // directory entries examined
	seen    map[string]bool   // directories already visited
	configs map[string]config // of each git directory already guarded
}

// A repository is a work tree and the real directories that hold its history.
type repository struct {
	top    string
	git    string // HEAD and the index
	common string // objects, refs, config and hooks; differs from git in a linked worktree
}

// Survey returns git's rules. It starts no process and walks no work tree.
func Survey(req Request) Findings {
	s := newSurveyor(req)
	if s.repo.top != "" {
		s.guardTree(s.repo.top)
		s.noteAlternates()
		if s.repo.top != s.Workspace {
			s.protect(policy.Refuse, filepath.Join(s.Workspace, ".git")) // one made here would take over from the real one
		}
	}
	for _, root := range req.Roots {
		s.guardTree(root)
		if isGitDir(root) {
			s.guardGitDir(root)
		} else if s.ByName && (root != s.Workspace || s.repo.top == "") {
			s.awaitRepository(root)
		}
	}
	for _, top := range req.known {
		s.guardTree(top)
	}
	s.shareGlobal()
	s.routeSSH()
	return Findings{s.layer, s.inputs, s.trees}
}

func newSurveyor(req Request) *surveyor {
	s := &surveyor{
		Request: req,
		view:    survey.New(req.Dirs, req.Roots),
		layer:   policy.Layer{Origin: policy.Builtin},
		seen:    make(map[string]bool),
		configs: make(map[string]config),
	}
	s.discover()
	s.global = s.readGlobal()
	return s
}

// discover finds the repository that the workspace is in, and grants it.
func (s *surveyor) discover() {
	top := s.Workspace
	for ; top != "" && !survey.Exists(filepath.Join(top, ".git")); top = filepath.Dir(top) {
		if parent := filepath.Dir(top); s.view.Broad(parent) || s.view.Own(parent) {
			return
		}
	}
	if top == "" || s.view.Broad(top) {
		return
	}
	repo := s.open(top)
	if !s.vouched(repo) {
		s.layer.Warn(source, "%s leads to %s, which does not name this work tree as its own, so git will not work; "+
			"run `git worktree repair` if it was moved, or pass --add-dir with that directory if you trust it",
			filepath.Join(top, ".git"), repo.common)
		return
	}
	if top != s.Workspace && !sameOwner(filepath.Join(top, ".git"), s.Workspace) {
		return // anyone can leave a .git in a shared parent directory
	}
	s.repo = repo
	if !s.view.Writable(top) {
		s.layer.Add(policy.Read, source, top)
	}
	if !s.view.Writable(repo.common) {
		s.layer.Add(policy.Write, source, repo.common)
		s.view.AddRoot(repo.common)
	}
}

// open follows top's .git, be it a directory, a link or a pointer file. The
// common directory is taken from the layout and never from commondir, which
// whoever can write the git directory could aim anywhere.
func (s *surveyor) open(top string) repository {
	git := s.view.Real(filepath.Join(top, ".git"))
	if target, ok := strings.CutPrefix(firstLine(git), "gitdir: "); ok {
		git = s.resolve(top, target)
	}
	repo := repository{top: top, git: git, common: git}
	if list := filepath.Dir(git); filepath.Base(list) == "worktrees" && isGitDir(filepath.Dir(list)) {
		repo.common = filepath.Dir(list)
	}
	return repo
}

// vouched reports whether the git directory may be granted to the work tree:
// it is writable anyway, lies in the work tree, or points back at it.
func (s *surveyor) vouched(repo repository) bool {
	switch {
	case s.view.Writable(repo.common):
		return true
	case s.view.Writable(repo.git), s.view.Broad(repo.common), s.view.Own(repo.common), !isGitDir(repo.common):
		return false
	case repo.git == filepath.Join(repo.top, ".git"):
		return true
	case repo.git != repo.common:
		return s.linkedTree(repo.git) == repo.top
	default:
		own, _ := readConfig(filepath.Join(repo.git, "config"))
		return s.configuredTree(repo.git, own) == repo.top
	}
}

// linkedTree returns the work tree that a linked worktree's git directory names.
func (s *surveyor) linkedTree(git string) string {
	back := firstLine(filepath.Join(git, "gitdir"))
	if back == "" {
		return ""
	}
	return s.resolve(git, filepath.Dir(back))
}

// configuredTree returns the work tree that a submodule's git directory names.
func (s *surveyor) configuredTree(git string, own config) string {
	tree := own.get("core.worktree")
	if tree == "" && own.enabled("extensions.worktreeconfig") {
		extra, _ := readConfig(filepath.Join(git, "config.worktree"))
		tree = extra.get("core.worktree")
	}
	if tree == "" {
		return ""
	}
	return s.resolve(git, tree)
}

// noteAlternates explains why borrowed objects are out of reach: a sandbox can
// write that list, and an object store does not record who borrows from it.
func (s *surveyor) noteAlternates() {
	objects := filepath.Join(s.repo.common, "objects")
	if store := firstLine(filepath.Join(objects, "info", "alternates")); store != "" {
		s.inform("this repository borrows objects from %q; git needs --allow-read with that directory", s.resolve(objects, store))
	}
}

func (s *surveyor) resolve(base, path string) string {
	if !filepath.IsAbs(path) {
		path = base + "/" + path
	}
	return s.view.Real(path)
}

// isGitDir goes by the config file alone: being protected, it is the one sign
// that a sandbox cannot remove to shed protection at the next launch.
func isGitDir(dir string) bool {
	own, _ := readConfig(dir + "/config")
	return own.get("core.repositoryformatversion") != ""
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// firstLine returns the first line of a pointer file, or "" if it is none.
func firstLine(path string) string {
	data, _ := survey.Head(path, 4096)
	line, _, _ := strings.Cut(string(data), "\n")
	if strings.ContainsRune(line, 0) {
		return ""
	}
	return strings.TrimSuffix(line, "\r")
}

// sameOwner reports whether path belongs to this user or to the owner of peer.
func sameOwner(path, peer string) bool {
	var a, b syscall.Stat_t
	if syscall.Lstat(path, &a) != nil || syscall.Stat(peer, &b) != nil {
		return false
	}
	return a.Uid == b.Uid || int(a.Uid) == os.Geteuid()
}
