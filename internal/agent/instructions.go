package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// maxImportDepth is how far Claude Code and Gemini CLI follow imports.
const maxImportDepth = 5

// followImports refers to each file that an instruction file imports as @path.
// chain holds the files that led to it.
func (p *Profile) followImports(file referrer, chain ...string) {
	resolved := p.files.Find(file.path).Path
	if slices.Contains(chain, resolved) {
		p.warnOnce("%s imports itself by way of %s; the loop is skipped", p.short(file.path), p.short(chain[len(chain)-1]))
		return
	}
	if len(chain) > maxImportDepth || p.scanned[file] {
		return
	}
	p.scanned[file] = true
	text, _ := survey.ReadFile(file.path) // what cannot be read imports nothing
	for _, name := range importsIn(string(text)) {
		// An agent may start from the link or from the file that it leads to.
		paths := []string{p.request.Dirs.Abs(name, filepath.Dir(resolved)), p.request.Dirs.Abs(name, filepath.Dir(file.path))}
		found := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isFile(path) })
		if len(found) == 0 && file.distrust == "" && looksLikeImport(name) && !survey.Exists(paths[0]) {
			found = paths[1:]
		}
		for _, path := range slices.Compact(found) {
			switch {
			case p.refer(file, path):
				p.linkFromState(path)
				next := p.usersFile(path)
				if file.distrust != "" {
					next.distrust = file.distrust
				}
				p.followImports(next, append(slices.Clone(chain), resolved)...)
			case policy.Within(p.files.Find(path).Path, p.request.Workspace):
				p.followImports(projectsFile(path), append(slices.Clone(chain), resolved)...)
			}
		}
	}
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// looksLikeImport tells a missing file from a person's handle or a package.
func looksLikeImport(name string) bool {
	return strings.HasSuffix(name, ".md") || strings.HasPrefix(name, "~/") || strings.HasPrefix(name, "./")
}

// importsIn returns the words of Markdown that start with @, outside code.
func importsIn(text string) []string {
	var names []string
	fenced := false
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		if trimmed := strings.TrimSpace(line); strings.HasPrefix(trimmed, "```") || strings.HasPrefix(trimmed, "~~~") {
			fenced = !fenced
		}
		for i, span := range strings.Split(line, "`") {
			if fenced || i%2 == 1 {
				continue
			}
			for word := range strings.FieldsSeq(strings.ReplaceAll(span, `\ `, "\x00")) {
				if name, ok := strings.CutPrefix(strings.Trim(word, "*_"), "@"); ok && name != "" && len(names) < maxEntries {
					name, _, _ = strings.Cut(name, "#")
					names = append(names, strings.ReplaceAll(name, "\x00", " "))
				}
			}
		}
	}
	return names
}

// markdownIn returns the Markdown files at or below a path.
func (p *Profile) markdownIn(path string, depth int) []string {
	if strings.HasSuffix(path, ".md") {
		return []string{path}
	}
	var found []string
	if depth > 0 {
		for _, entry := range p.list(path) {
			if !entry.Type().IsRegular() || strings.HasSuffix(entry.Name(), ".md") {
				found = append(found, p.markdownIn(filepath.Join(path, entry.Name()), depth-1)...)
			}
		}
	}
	return found
}

// carryFromParents makes these files and directories readable in each directory
// above the workspace. It returns them, and those in the workspace itself.
func (p *Profile) carryFromParents(names ...string) []referrer {
	var found []referrer
	home, repository := p.files.Find(p.request.Dirs.Home).Path, p.repository()
	for _, dir := range policy.Lineage(p.request.Workspace) {
		for _, name := range names {
			path := filepath.Join(dir, name)
			if dir == home && strings.Contains(name, "/") || !survey.Exists(path) {
				continue // the agent's directory in the home is carried as such
			}
			file := projectsFile(path)
			if policy.Within(dir, home) && (repository == "" || !policy.Within(dir, repository)) && dir != p.request.Workspace {
				file = p.usersFile(path)
			}
			if dir == p.request.Workspace || p.carryParentFile(file, dir, names) {
				found = append(found, file)
			}
		}
	}
	return found
}

// carryParentFile takes a project's file as it is, but follows no link of its
// making, unless that leads to another of the names.
func (p *Profile) carryParentFile(file referrer, dir string, names []string) bool {
	resolved := p.files.Find(file.path).Path
	switch {
	case resolved == file.path:
		return p.refer(referrer{}, file.path)
	case slices.Contains(names, strings.TrimPrefix(resolved, dir+"/")):
		p.Layer.Add(policy.Read, p.source(), file.path)
		return true
	default:
		return p.refer(referrer{distrust: file.distrust}, file.path)
	}
}

// repository returns the top of the outermost repository around the workspace,
// short of the home, or "".
func (p *Profile) repository() string {
	top, home := "", p.files.Find(p.request.Dirs.Home).Path
	for dir := p.request.Workspace; !policy.Within(home, dir); dir = filepath.Dir(dir) {
		if survey.Exists(filepath.Join(dir, ".git")) {
			top = dir
		}
	}
	return top
}
