package git

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// harmless lists the sections and keys of the user's global config that are
// carried inside. It is an allow-list because tokens turn up in aliases, URLs,
// headers, helpers and sections that other tools invent.
const harmless = " user.name user.email user.useconfigonly author committer init.defaultbranch safe" +
	" core.autocrlf core.eol core.safecrlf core.whitespace core.quotepath core.commentchar core.abbrev" +
	" advice apply color column log pretty status rerere rebase pull fetch.prune fetch.prunetags" +
	" push.default push.followtags branch.sort branch.autosetupmerge branch.autosetuprebase tag.sort" +
	" merge.ff merge.conflictstyle merge.autostash commit.verbose commit.cleanup submodule.recurse" +
	" diff.algorithm diff.renames diff.colormoved diff.mnemonicprefix diff.noprefix diff.submodule" +
	" protocol.file.allow filter.lfs.clean filter.lfs.smudge filter.lfs.process filter.lfs.required "

// fileKeys are the global settings that name a file which git then reads.
var fileKeys = []string{"core.excludesfile", "core.attributesfile", "core.hookspath", "commit.template"}

func (s *surveyor) configHome() string {
	if dir := s.Env.Get("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "git")
	}
	return filepath.Join(s.Dirs.Home, ".config", "git")
}

func (s *surveyor) readGlobal() config {
	files := []string{filepath.Join(s.configHome(), "config"), filepath.Join(s.Dirs.Home, ".gitconfig")}
	if file, set := s.Env.Lookup("GIT_CONFIG_GLOBAL"); set {
		if files = []string{file}; !filepath.IsAbs(file) || file == os.DevNull {
			return nil
		}
	}
	l := loader{dirs: s.Dirs, applies: s.holds}
	for _, file := range files {
		l.load(file, 0)
	}
	s.protect(policy.Refuse, l.files...) // the workspace may be the user's dotfiles
	for _, err := range l.errs {
		s.layer.Warn(source, "%v; git's identity may be missing inside", err)
	}
	return l.config
}

// holds evaluates an includeIf condition for the workspace's repository.
func (s *surveyor) holds(condition, file string) bool {
	if s.Workspace == "" {
		return false
	}
	kind, pattern, _ := strings.Cut(condition, ":")
	if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	git := s.repo.git
	if git == "" {
		git = filepath.Join(s.Workspace, ".git") // where git init would put it
	}
	var subjects []string
	switch kind {
	case "gitdir", "gitdir/i":
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = filepath.Join(filepath.Dir(s.view.Real(file)), rest)
		} else if rest, ok := strings.CutPrefix(pattern, "~/"); ok {
			pattern = filepath.Join(s.view.Real(s.Dirs.Home), rest)
		} else if !filepath.IsAbs(pattern) {
			pattern = "**/" + pattern
		}
		if kind == "gitdir/i" {
			pattern, git = strings.ToLower(pattern), strings.ToLower(git)
		}
		subjects = []string{git}
	case "onbranch":
		subjects = []string{strings.TrimPrefix(firstLine(filepath.Join(git, "HEAD")), "ref: refs/heads/")}
	case "hasconfig":
		pattern = strings.TrimPrefix(pattern, "remote.*.url:")
		own, _ := readConfig(filepath.Join(cmp.Or(s.repo.common, git), "config"))
		for _, e := range own {
			if strings.HasPrefix(e.key, "remote.") && strings.HasSuffix(e.key, ".url") {
				subjects = append(subjects, e.value)
			}
		}
	}
	return slices.ContainsFunc(subjects, func(subject string) bool { return doublestar.MatchUnvalidated(pattern, subject) })
}

// sharedFile returns the path that one of fileKeys names, or "". A config file
// that a sandbox could have written names nothing.
func (s *surveyor) sharedFile(key string) string {
	e := s.global.last(key)
	if e.value == "" {
		name := map[string]string{"core.excludesfile": "ignore", "core.attributesfile": "attributes"}[key]
		if path := filepath.Join(s.configHome(), name); name != "" && survey.Exists(path) {
			return path
		}
		return ""
	}
	path := s.Dirs.Expand(e.value)
	if !filepath.IsAbs(path) {
		return path
	}
	_, trusted := s.view.Follow(e.file)
	if resolved := s.view.Real(path); !trusted || s.view.Broad(resolved) || s.view.Own(resolved) {
		return ""
	}
	return path
}

func (s *surveyor) shareGlobal() {
	for _, key := range fileKeys {
		if path := s.sharedFile(key); filepath.IsAbs(path) {
			s.layer.Add(policy.Read, source, path)
		}
	}
	s.layer.Add(policy.Env, source, "GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
	if s.global.enabled("commit.gpgsign") && s.signing() == nil {
		s.inform("commits made inside are not signed; to sign them, set gpg.format to ssh and pass --socket \"$SSH_AUTH_SOCK\"")
	}
}

// shared returns the global settings that git gets inside.
func (s *surveyor) shared() config {
	var out config
	for _, e := range s.global {
		section, _, _ := strings.Cut(e.key, ".")
		switch {
		case strings.Contains(harmless, " "+section+" "), !strings.Contains(e.key, " ") && strings.Contains(harmless, " "+e.key+" "):
		case section == "alias" && !strings.ContainsAny(e.value, "!@") && !strings.HasPrefix(e.value, "-"):
		case section == "url" && plainRewrite(e):
		default:
			continue
		}
		out = append(out, e)
	}
	for _, key := range fileKeys {
		if path := s.sharedFile(key); path != "" {
			out = append(out, entry{key: key, value: path})
		}
	}
	return append(out, s.signing()...)
}

// plainRewrite reports whether a url.BASE.insteadOf holds no credential.
func plainRewrite(e entry) bool {
	base := strings.TrimPrefix(e.key[:strings.LastIndexByte(e.key, '.')], "url.")
	return !slices.ContainsFunc([]string{base, e.value}, func(address string) bool {
		if !strings.Contains(address, "://") {
			return strings.Contains(strings.TrimPrefix(address, "git@"), "@")
		}
		u, err := url.Parse(address)
		return err != nil || u.RawQuery != "" || u.User != nil && u.User.String() != "git"
	})
}

// WriteConfig writes the harmless part of the user's global config to .gitconfig
// in a private home. Being an ordinary file there, it ranks below a
// repository's settings and git config --global can change it. Such changes
// last until the part that comes from outside changes.
func WriteConfig(req Request, home string) error {
	return survey.WriteConfig(home, ".gitconfig", newSurveyor(req).shared().String())
}
