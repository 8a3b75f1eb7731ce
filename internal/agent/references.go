package agent

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/defaults"
	"github.com/usher/usher/internal/policy/survey"
)

const (
	// maxReferences bounds the paths that one agent's setup can name.
	maxReferences = 2000
	// linkDepth is how deep a carried directory is searched for links.
	linkDepth = 3
)

// A reference is a path that a file of the agent's setup names.
type reference struct {
	path, real string
	from       string
	obstacle   string // why it was not granted; "" if it was
	always     bool   // the obstacle stands even if the path can be read
}

// A referrer is a file that names paths.
type referrer struct {
	path string
	// distrust says why it cannot bring a path in; "" if it is the user's own.
	distrust string
}

func (p *Profile) usersFile(path string) referrer {
	if p.couldBeWritten(path) {
		return referrer{path, "a sandbox could have written the file that names it"}
	}
	return referrer{path: path}
}

func projectsFile(path string) referrer {
	return referrer{path, "a project's file cannot bring in a path"}
}

// everWritable reports whether a sandbox can write at a real path, or once could.
func (p *Profile) everWritable(path string) bool {
	known, ok := p.written[path]
	if !ok {
		once := p.request.OnceWritten
		known = slices.Contains(p.request.Roots, path) || path != "/" && p.everWritable(filepath.Dir(path)) || once != nil && once(path)
		p.written[path] = known
	}
	return known
}

func (p *Profile) couldBeWritten(path string) bool {
	place := p.files.Find(path)
	return p.everWritable(place.Path) || place.Steerable(p.everWritable) != ""
}

// refer makes a path readable on the word of a file, and reports whether it
// did. Notes names each path that is not readable in the end.
func (p *Profile) refer(from referrer, path string) bool {
	if r, seen := p.references[path]; seen && (r.obstacle == "" || from.distrust != "") {
		return r.obstacle == ""
	}
	if len(p.references) >= maxReferences {
		p.warnOnce("its setup names more than %d paths, which is the limit; the rest are not carried in", maxReferences)
		return false
	}

	place := p.files.Find(path)
	r := reference{path: path, real: place.Path, from: from.path}
	const grant = "; check it, then add it to sandbox.filesystem.allowRead or pass --allow-read"
	switch link := place.Steerable(p.everWritable); {
	case p.holdsSecrets(path) || p.holdsSecrets(place.Path):
		r.obstacle = "it is where credentials or other projects' records are kept; move what is needed elsewhere"
	case place.Info == nil:
		r.obstacle, r.always = "it does not exist; create it, or remove the reference", true
	case from.distrust != "":
		r.obstacle = from.distrust + grant
	case link != "":
		r.obstacle = "a sandbox could have written the link " + p.short(link) + grant
	case p.view.Broad(place.Path) || !place.Info.IsDir() && !place.Info.Mode().IsRegular():
		r.obstacle = "it holds more than an agent's setup; name a file or a directory in it"
	case !p.granted.Holds(place.Path) || path != place.Path && !p.granted.Holds(path):
		p.Layer.Add(policy.Read, p.source(), path)
		p.granted[place.Path] = true
	}
	p.references[path] = r
	return r.obstacle == ""
}

// holdsSecrets reports whether a path must not be carried in, whoever names it.
// A built-in grant would reopen what a built-in rule hides.
func (p *Profile) holdsSecrets(path string) bool {
	if p.secretPaths == nil {
		p.secretPaths = survey.Trees{}
		for _, store := range append(defaults.CredentialPaths(p.request.Dirs), p.records()...) {
			p.secretPaths[store] = true
			p.secretPaths[p.files.Find(store).Path] = true
		}
	}
	name := filepath.Base(path)
	if p.secretPaths.Holds(path) || p.view.Own(path) || strings.HasPrefix(name, ".env") || slices.Contains([]string{".env", ".pem", ".key"}, filepath.Ext(name)) {
		return true
	}
	return slices.ContainsFunc(p.records(), func(record string) bool { return policy.Within(record, path) })
}

// records lists where agents keep what they saw in every project.
func (p *Profile) records() []string {
	if p.recordPaths != nil {
		return p.recordPaths
	}
	for _, dir := range []string{p.dir, p.request.Dirs.Expand("~/.claude"), p.request.Dirs.Expand("~/.codex"), p.request.Dirs.Expand("~/.pi/agent")} {
		if dir == "" {
			continue
		}
		dir = p.files.Find(dir).Path
		for _, name := range []string{"projects", "sessions", "archived_sessions", "history.jsonl", "file-history", "backups", "shell-snapshots", "shell_snapshots"} {
			p.recordPaths = append(p.recordPaths, filepath.Join(dir, name))
		}
	}
	return p.recordPaths
}

// Notes names each path that the agent's setup refers to and cannot read.
func (p *Profile) Notes(canRead func(path string) policy.Decision) []policy.Note {
	var notes []policy.Note
	for _, r := range p.references {
		verdict := canRead(r.real)
		if verdict.Allowed && !r.always {
			continue
		}
		if r.obstacle == "" {
			r.obstacle = verdict.Reason + "; " + verdict.Hint
		}
		message := fmt.Sprintf("%s, which %s names, is not carried in: %s", p.short(r.path), p.short(r.from), r.obstacle)
		if r.from == "" {
			message = fmt.Sprintf("%s is not carried in: %s", p.short(r.path), r.obstacle)
		}
		notes = append(notes, policy.Note{Level: policy.Warning, Source: p.source(), Message: message})
	}
	slices.SortFunc(notes, func(a, b policy.Note) int { return strings.Compare(a.Message, b.Message) })
	return notes
}

// carry makes those entries of the agent's directory that fit a pattern
// readable, and gives them the same names in the state directory.
func (p *Profile) carry(patterns ...string) {
	for _, pattern := range patterns {
		sub, last := filepath.Split(pattern)
		if last == "*" {
			p.expose(filepath.Join(p.dir, sub)) // one mount serves all its entries
		}
		for _, entry := range p.list(filepath.Join(p.dir, sub)) {
			name := sub + entry.Name()
			if ok, _ := filepath.Match(last, entry.Name()); ok && !strings.HasPrefix(entry.Name(), ".") && p.expose(filepath.Join(p.dir, name)) {
				p.links[name] = filepath.Join(p.dir, name)
			}
		}
	}
}

// expose makes a path readable if it exists, and what the links in it lead to,
// as skills and prompts are often linked in from a repository of dotfiles.
func (p *Profile) expose(path string) bool {
	if r, seen := p.references[path]; seen {
		return r.obstacle == ""
	}
	if !survey.Exists(path) || !p.refer(referrer{}, path) {
		return false
	}
	p.exposeLinks(path, linkDepth)
	return true
}

func (p *Profile) exposeLinks(dir string, depth int) {
	// What a package manager fetched is a stranger's, and so are its links.
	if depth == 0 || slices.Contains([]string{"node_modules", ".git", ".venv", "cache", "marketplaces", "npm", "git"}, filepath.Base(dir)) {
		return
	}
	for _, entry := range p.list(dir) {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() || entry.Type()&fs.ModeSymlink != 0 && p.refer(p.linksOwner(dir), path) {
			p.exposeLinks(path, depth-1)
		}
	}
}

// linksOwner says on whose word the links in a carried directory are followed.
// A skill that is a clone of its own may be anybody's.
func (p *Profile) linksOwner(dir string) referrer {
	for ; policy.Within(filepath.Dir(filepath.Dir(dir)), p.dir) && p.dir != ""; dir = filepath.Dir(dir) {
		if survey.Exists(filepath.Join(dir, ".git")) {
			return referrer{distrust: "it is a link in a repository of its own"}
		}
	}
	return referrer{}
}

// list returns a directory's entries, and reads each directory once.
func (p *Profile) list(dir string) []fs.DirEntry {
	entries, ok := p.listed[dir]
	if !ok && len(p.listed) < maxEntries {
		entries = list(dir)
		p.listed[dir] = entries
	}
	return entries
}

// linkFromState lets the agent find a file of its directory through the
// variable that names the directory, or beside a carried file.
func (p *Profile) linkFromState(path string) {
	name, inside := strings.CutPrefix(path, p.dir+"/")
	if p.dir == "" || !inside {
		return
	}
	parts := strings.Split(name, "/")
	for i := range parts {
		if p.links[filepath.Join(parts[:i+1]...)] != "" {
			return
		}
	}
	if top := filepath.Join(p.dir, parts[0]); len(parts) > 1 && p.granted[p.files.Find(top).Path] && !slices.Contains([]string{"skills", "rules", "shims"}, parts[0]) {
		name, path = parts[0], top
	}
	p.links[name] = path
}
