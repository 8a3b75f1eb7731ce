package settings

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/jsonfile"
)

const (
	fileName  = "settings.json"
	localName = "settings.local.json"
)

// A place says where a file was found, and so what it may say.
type place int

const (
	inUser       place = iota
	inProject          // its grants need trust
	inRepository       // at the top of a repository around the workspace; denies only
	inManaged          // an administrator's; denies only
	byName
)

// A source is a file that may hold settings.
type source struct {
	path    string
	place   place
	dialect dialect
	root    string // the directory that relative paths follow
}

// isUsers reports whether this is the one file that may hold every key.
func (s source) isUsers() bool { return s.place == inUser && s.dialect == usher }

func userFile(d dirs.Dirs) string { return filepath.Join(d.Config, fileName) }

func (req Request) claudeDir() string {
	if dir := req.Env.Get("CLAUDE_CONFIG_DIR"); dir != "" {
		if abs, err := filepath.Abs(req.Dirs.Expand(dir)); err == nil {
			return abs
		}
	}
	return filepath.Join(req.Dirs.Home, ".claude")
}

func (req Request) userSources() []source {
	return []source{
		{userFile(req.Dirs), inUser, usher, req.Workspace},
		{filepath.Join(req.claudeDir(), fileName), inUser, claude, req.Workspace},
		{filepath.Join(req.Dirs.Home, ".deepcode", fileName), inUser, deepCode, req.Workspace},
	}
}

func projectSources(root string, p place) []source {
	return []source{
		{filepath.Join(root, ".usher", fileName), p, usher, root},
		{filepath.Join(root, ".claude", fileName), p, claude, root},
		{filepath.Join(root, ".claude", localName), p, claude, root},
		{filepath.Join(root, CodexFile), p, codex, root},
		{filepath.Join(root, ".deepcode", fileName), p, deepCode, root},
		{filepath.Join(root, ".deepcode", localName), p, deepCode, root},
	}
}

// repositoriesAbove returns the top of each work tree that the workspace lies
// below. The nearest alone would not do, as a sandbox can make a nearer one.
func (req Request) repositoriesAbove() (tops []string) {
	for dir := req.Workspace; dir != req.Dirs.Home && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if dir != req.Workspace && survey.Exists(filepath.Join(dir, ".git")) {
			tops = append(tops, dir)
		}
	}
	return tops
}

// sources lists the files to try, with usher's user settings first.
func (req Request) sources() ([]source, error) {
	all := append(req.userSources(), req.managedSources()...)
	if req.Workspace != "" && req.Seat == "" {
		for _, top := range req.repositoriesAbove() {
			all = append(all, projectSources(top, inRepository)...)
		}
		all = append(all, projectSources(req.Workspace, inProject)...)
	}
	for _, name := range req.Named {
		path, err := filepath.Abs(req.Dirs.Expand(name))
		if err != nil {
			return nil, err
		}
		// Naming a project's file trusts it, so it is not read a second time.
		all = slices.DeleteFunc(all, func(s source) bool { return s.path == path && s.place == inProject })
		all = append(all, source{path, byName, req.dialectAt(path), req.Workspace})
	}
	return all, nil
}

// Paths returns every file that Load would try, whether or not it exists.
func (req Request) Paths() []string {
	sources, _ := req.sources() // Load reports the error
	paths := make([]string, len(sources))
	for i, src := range sources {
		paths[i] = src.path
	}
	return paths
}

func readAll(req Request) ([]*file, error) {
	sources, err := req.sources()
	if err != nil {
		return nil, err
	}
	var files []*file
	var skipped []dialect
	if req.NoImport {
		skipped = []dialect{claude, codex, deepCode}
	}
	rules := 0
	for _, src := range sources {
		if src.place != byName && slices.Contains(skipped, src.dialect) ||
			slices.ContainsFunc(files, func(f *file) bool { return f.path == src.path && f.place != inRepository }) {
			continue
		}
		raw, found, err := readIfThere(src.path)
		switch {
		case err != nil:
			return nil, src.advise(err)
		case !found && src.place == byName:
			return nil, fmt.Errorf("--settings: %s does not exist", src.path)
		case !found:
			continue
		}
		f := req.parse(src, raw)
		if err := f.err(); err != nil {
			return nil, src.advise(err)
		}
		if rules += len(f.layer.Rules); rules > policy.MaxRules {
			return nil, fmt.Errorf("%s: %s", src.path, tooManyRules())
		}
		files, skipped = append(files, f), append(skipped, f.notImported...)
	}
	return files, nil
}

func (s source) advise(err error) error {
	if s.dialect == usher || s.place == byName {
		return err
	}
	return fmt.Errorf("%w\nusher imports the rules in this %s file; correct it, or pass --no-import to go on without them", err, s.dialect)
}

// readIfThere tells a file that is absent from one that cannot be read. A
// dangling link is of the second kind: there were rules behind it.
func readIfThere(path string) (raw []byte, found bool, err error) {
	if _, err := os.Lstat(path); survey.Missing(err) {
		return nil, false, nil
	}
	raw, err = jsonfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%s is a link to a file that does not exist; repair or remove it", path)
	}
	return raw, true, err
}

// Project returns the real path of a project's directory as the user typed it.
func Project(d dirs.Dirs, dir string) (string, error) {
	dir, err := filepath.Abs(d.Expand(dir))
	if err != nil {
		return "", err
	}
	dir = realPath(dir)
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("%s is not a directory", dir)
	}
	if dir == "/" || dir == realPath(d.Home) {
		return "", fmt.Errorf("%s is too wide to be a project; change to a project's directory, or name one with -C", dir)
	}
	return dir, nil
}
