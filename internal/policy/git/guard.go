package git

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// A list that outgrows its bound is protected whole, so flooding one can never
// push a real entry out of sight.
const (
	maxEntries = 1000 // in one of git's directories
	maxVisits  = 5000 // entries in one survey
)

// protect adds a rule for each path that a sandbox could otherwise change.
func (s *surveyor) protect(holding policy.Holding, paths ...string) {
	for _, path := range paths {
		if _, safe := s.view.Follow(path); !safe {
			s.layer.Hold(holding, source, path)
		}
	}
}

func (s *surveyor) inform(format string, args ...any) {
	s.layer.Notes = append(s.layer.Notes, policy.Note{Level: policy.Info, Source: source, Message: fmt.Sprintf(format, args...)})
}

// first reports whether this is the first visit to a path in the given role.
func (s *surveyor) first(role, path string) bool {
	known := s.seen[role+path]
	s.seen[role+path] = true
	return !known
}

// guardTree protects the repository, if any, whose work tree starts at top.
func (s *surveyor) guardTree(top string) {
	dotGit := filepath.Join(top, ".git")
	if !survey.Exists(dotGit) || !s.first("tree", top) {
		return
	}
	repo := s.open(top)
	if !isDir(dotGit) {
		s.protectPointer(dotGit, top, repo.git)
	} else if repo.git != dotGit {
		s.protect(policy.HoldConfig, dotGit+"/config") // by this name too, so that the link is accounted for
	}
	if !isDir(repo.common) {
		return
	}
	s.trees = append(s.trees, Tree{Top: top, Git: repo.git, Common: repo.common})
	s.follow([]string{top, repo.common}, repo.common+"/config", repo.common+"/worktrees", top+"/.gitmodules")
	settings := slices.Concat(s.global, s.guardGitDir(repo.common))
	if repo.git != repo.common {
		settings = append(settings, s.guardConfig(filepath.Join(repo.git, "config.worktree"), false)...)
	}
	for _, e := range settings {
		if e.key == "core.hookspath" && e.value != "" {
			s.guardHooksPath(s.Dirs.Abs(e.value, top), top)
		}
	}
	s.guardSubmodules(repo, settings)
}

// guardSubmodules finds those that were cloned in place, and so keep their git
// directories there. A sandbox can rewrite .gitmodules, so the names in the
// protected config, which are mostly the paths, are tried first.
func (s *surveyor) guardSubmodules(repo repository, settings config) {
	top := repo.top
	guard := func(path string) {
		if filepath.IsLocal(path) && s.mayVisit() {
			s.guardTree(s.resolve(top, path))
		}
	}
	for _, e := range settings {
		if rest, ok := strings.CutPrefix(e.key, "submodule."); ok && strings.HasSuffix(rest, ".url") {
			guard(strings.TrimSuffix(rest, ".url"))
		}
	}
	modules, _ := readConfig(filepath.Join(top, ".gitmodules"))
	for _, e := range modules {
		if strings.HasSuffix(e.key, ".path") {
			guard(e.value)
		}
		if name, isPath := subsection(e.key, "submodule", "path"); isPath && s.ByName && s.mayVisit() {
			s.awaitSubmodule(repo, name, e.value)
		}
	}
}

// mayVisit counts one more entry, and warns once when there are too many.
func (s *surveyor) mayVisit() bool {
	if s.visits++; s.visits > maxVisits && s.first("flood", "") {
		s.layer.Warn(source, "past the limit of %d entries, submodules and scripts that hooks link to may not be protected; look at .gitmodules and .git/modules", maxVisits)
	}
	return s.visits <= maxVisits
}

// guardGitDir protects a main git directory with its worktrees and submodules,
// and returns its settings.
func (s *surveyor) guardGitDir(git string) config {
	settings, done := s.configs[git]
	if done {
		return settings
	}
	settings = s.guardConfig(filepath.Join(git, "config"), true)
	perTree := settings.enabled("extensions.worktreeconfig")
	if perTree {
		settings = append(settings, s.guardConfig(filepath.Join(git, "config.worktree"), true)...)
	}
	s.configs[git] = settings
	if !s.view.Writable(git) {
		return settings
	}
	redirect := filepath.Join(git, "commondir")
	if s.protect(policy.Refuse, redirect); survey.Exists(redirect) {
		s.layer.Warn(source, "%s makes git take its config and hooks from another directory; git never writes it here, so delete it unless you did", redirect)
	}
	s.guardHooks(policy.HoldHooks, filepath.Join(git, "hooks"))
	s.guardWorktrees(git, perTree)
	s.guardModules(filepath.Join(git, "modules"))
	if tree := s.configuredTree(git, settings); tree != "" {
		s.guardTree(tree)
	}
	return settings
}

// guardConfig protects a config file and all that it includes, whatever the
// condition. A missing file is watched only if git would read it.
func (s *surveyor) guardConfig(file string, read bool) config {
	if !read && !survey.Exists(file) {
		return nil
	}
	l := loader{dirs: s.Dirs, applies: func(string, string) bool { return true }}
	l.load(file, 0)
	if filepath.Base(file) == "config" {
		s.protect(policy.HoldConfig, file)
	}
	s.protect(policy.Hold, l.files...)
	for _, err := range l.errs {
		s.layer.Warn(source, "%v; hooks and files that it names may not be protected", err)
	}
	return l.config
}

func (s *surveyor) guardHooksPath(dir, top string) {
	if policy.Within(top, s.view.Real(dir)) {
		s.layer.Warn(source, "core.hooksPath is %s, which holds the whole work tree, so its hooks are not protected; move them to a directory of their own", dir)
		return
	}
	if parent := filepath.Dir(dir); filepath.Base(dir) == "_" && parent != top {
		dir = parent // husky's stubs run the scripts one level up
	}
	s.guardHooks(policy.Hold, dir)
}

// guardHooks protects a directory of hooks and the scripts that they link to.
func (s *surveyor) guardHooks(holding policy.Holding, dir string) {
	s.protect(holding, dir)
	hooks, _ := survey.ReadDir(dir, maxEntries)
	for _, hook := range hooks {
		if hook.Type() == fs.ModeSymlink && s.mayVisit() {
			s.protect(policy.Hold, filepath.Join(dir, hook.Name()))
		}
	}
}

// list returns the directories in dir. If it cannot see them all, it protects
// dir itself.
func (s *surveyor) list(dir string) (subdirs []string, complete bool) {
	entries, err := survey.ReadDir(dir, maxEntries)
	if survey.Missing(err) {
		return nil, true
	}
	if s.visits += len(entries); err == nil && s.visits > maxVisits {
		err = survey.ErrTooMany
	}
	if err != nil {
		s.protect(policy.Refuse, dir)
		s.layer.Warn(source, "%s is read-only because it cannot be examined: %v (the limits are %d entries, and %d in all)", dir, err, maxEntries, maxVisits)
		return nil, false
	}
	for _, e := range entries {
		if e.IsDir() || e.Type() == fs.ModeSymlink {
			subdirs = append(subdirs, filepath.Join(dir, e.Name()))
		}
	}
	return subdirs, true
}

func (s *surveyor) guardWorktrees(common string, perTree bool) {
	all, complete := s.list(filepath.Join(common, "worktrees"))
	if !complete && s.repo.common == common && s.repo.git != common {
		s.layer.Add(policy.Write, source, s.repo.git)
		s.keepReflogs()
		all = []string{s.repo.git}
	}
	for _, git := range all {
		tree := s.linkedTree(git)
		if tree == "" && s.ByName { // it is being added or removed
			s.follow(append([]string{common}, s.Roots...), git+"/gitdir")
		} else if git != s.repo.git && !s.view.Writable(tree) {
			// Its files are out of sight, so git would take it for deleted and prune it.
			s.protect(policy.Refuse, git)
			s.keepReflogs()
			continue
		}
		s.guardWorktreePointers(git, tree)
		s.guardConfig(filepath.Join(git, "config.worktree"), perTree)
		if tree != "" {
			s.guardTree(tree)
		}
	}
}

// keepReflogs lets git gc succeed. It would otherwise stop at the reflog of a
// protected worktree; now it leaves that step to the next gc outside.
func (s *surveyor) keepReflogs() {
	if !s.first("reflogs", "") {
		return
	}
	for _, entry := range []string{
		"GIT_CONFIG_COUNT=3",
		"GIT_CONFIG_KEY_0=gc.reflogExpire", "GIT_CONFIG_VALUE_0=never",
		"GIT_CONFIG_KEY_1=gc.reflogExpireUnreachable", "GIT_CONFIG_VALUE_1=never",
		"GIT_CONFIG_KEY_2=gc.worktreePruneExpire", "GIT_CONFIG_VALUE_2=never",
	} {
		s.layer.Rules = append(s.layer.Rules, policy.EnvRule(entry, source))
	}
}

// guardModules finds the git directories of submodules, whose names may hold
// slashes. It looks inside each as well, since a planted config file could
// make a directory on the way pass for one.
func (s *surveyor) guardModules(dir string) {
	if resolved := s.view.Real(dir); !s.view.Writable(resolved) || !s.first("modules", resolved) {
		return
	}
	inGitDir := survey.Exists(dir + "/config")
	subdirs, _ := s.list(dir)
	for _, sub := range subdirs {
		name := filepath.Base(sub)
		gits := inGitDir && slices.Contains([]string{"objects", "refs", "logs", "lfs", "rr-cache", "annex", "worktrees"}, name)
		if isGitDir(sub) {
			s.guardGitDir(s.view.Real(sub))
		}
		if !gits {
			s.guardModules(sub)
		}
	}
}
