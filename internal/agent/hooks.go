package agent

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sys/rawjson"
)

// maxScript is how much of a script is searched for the files that it uses.
const maxScript = 64 << 10

// followCommands refers to what each "command" in a JSON value runs, as hooks
// and status lines have in every agent.
func (p *Profile) followCommands(from referrer, value json.RawMessage) {
	if !bytes.Contains(value, []byte(`"command"`)) {
		return
	}
	var items []json.RawMessage
	_ = json.Unmarshal(value, &items) // anything but a list has none
	members := rawjson.AsObject(value)
	if line := members.Text("command"); line != "" {
		p.followLine(from, line)
		p.followWords(from, append([]string{""}, rawjson.Get[[]string](members, "args")...))
	}
	p.followWords(from, rawjson.Get[[]string](members, "command"))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		items = append(items, members[name])
	}
	for _, item := range items {
		p.followCommands(from, item)
	}
}

// followFrontMatter refers to what the hooks of a skill or a subagent run.
func (p *Profile) followFrontMatter(path string) {
	head, _ := survey.Head(path, 8<<10) // what cannot be read has no hooks
	rest, ok := strings.CutPrefix(strings.TrimPrefix(string(head), "\ufeff"), "---")
	matter, _, _ := strings.Cut(rest, "\n---")
	if !ok || !strings.Contains(matter, "\nhooks:") {
		return
	}
	from := p.usersFile(path)
	if p.linksOwner(filepath.Dir(path)).distrust != "" {
		from = projectsFile(path)
	}
	for line := range strings.Lines(matter) {
		if command, ok := strings.CutPrefix(strings.TrimLeft(line, " -"), "command:"); ok {
			p.followLine(from, command) // if YAML has it in quotes, it is one word
		}
	}
}

func (p *Profile) followLine(from referrer, line string) {
	for _, words := range splitCommands(line) {
		p.followWords(from, words)
	}
}

// followWords brings in the program and the scripts of one command, and what it
// uses of the agent's directory. Any other path is only named: a guard may well
// mention what it keeps the agent from.
func (p *Profile) followWords(from referrer, words []string) {
	isProgram := true
	for _, word := range words {
		name, value, assigns := strings.Cut(word, "=")
		if assigns && !strings.ContainsAny(name, "/ ") {
			word = value
		}
		path := p.expandPath(word)
		switch {
		case !survey.Exists(path) && isCompound(word) && !isScript(path):
			p.followLine(from, word) // as in sh -c '...'
		case path == "" || policy.Within(path, "/dev") || policy.Within(path, "/proc") || policy.Within(path, p.request.Workspace):
		case from.distrust != "" && !survey.Exists(path):
		case isProgram && !assigns || isScript(path):
			p.followScript(from, path)
		case !survey.Exists(path) || p.view.Broad(path) || path == p.dir:
		case p.dir != "" && policy.Within(path, p.dir):
			p.followScript(from, path)
		case from.distrust == "":
			p.refer(referrer{from.path, "a command only mentions it"}, path)
		}
		isProgram = isProgram && (assigns || slices.Contains([]string{"exec", "env", "then", "else", "do", "if", "!"}, word))
	}
}

// expandPath returns the absolute path that a word stands for, or "".
func (p *Profile) expandPath(word string) string {
	known := true
	path := p.request.Dirs.Expand(os.Expand(word, func(name string) string {
		name, otherwise, _ := strings.Cut(name, ":-")
		value := p.request.Env.Get(name)
		switch {
		case name == "HOME":
			return p.request.Dirs.Home
		case name == p.dirVariable:
			return p.dir
		case value == "" && otherwise != "":
			return p.expandPath(otherwise)
		}
		known = known && value != ""
		return value
	}))
	if !known || !filepath.IsAbs(path) {
		return ""
	}
	return filepath.Clean(path)
}

func isScript(path string) bool {
	if slices.Contains([]string{".sh", ".bash", ".zsh", ".fish", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".jq", ".awk"}, filepath.Ext(path)) {
		return true
	}
	head, _ := survey.Head(path, 2) // what cannot be read is none
	return string(head) == "#!"
}

// followScript brings in a script with what it needs: without its library, a
// guard would fail and let the command through.
func (p *Profile) followScript(from referrer, path string) {
	if !p.refer(from, path) || from.distrust != "" {
		return
	}
	script := p.usersFile(path)
	if p.scanned[script] {
		return
	}
	p.scanned[script] = true
	if name, own := strings.CutPrefix(path, p.dir+"/"); own && p.dir != "" {
		if top, _, nested := strings.Cut(name, "/"); nested {
			p.expose(filepath.Join(p.dir, top))
		}
		p.linkFromState(path)
	} else {
		p.Programs = append(p.Programs, path)
	}
	head, _ := survey.Head(path, maxScript)
	if bytes.IndexByte(head, 0) >= 0 {
		return
	}
	text := string(head)
	if interpreter, ok := strings.CutPrefix(text, "#!/"); ok && script.distrust == "" {
		p.Programs = append(p.Programs, strings.Fields("/" + interpreter)[0])
	}
	words := strings.FieldsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_-", r)
	})
	for _, dir := range slices.Compact([]string{filepath.Dir(path), filepath.Dir(p.files.Find(path).Path)}) {
		for _, entry := range p.list(dir) {
			stem, beside := strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())), filepath.Join(dir, entry.Name())
			isLibrary := entry.IsDir() && slices.Contains([]string{"lib", "utils"}, stem) && !p.view.Broad(dir) && policy.Within(dir, p.request.Dirs.Home)
			if slices.Contains(words, stem) && (isLibrary || stem != entry.Name() && isScript(beside)) {
				p.followScript(script, beside)
			}
		}
	}
	for _, command := range splitCommands(text) {
		for _, word := range command {
			if used := p.expandPath(word[strings.IndexByte(word, '=')+1:]); isFile(used) && (isScript(used) || filepath.Dir(used) == p.dir) {
				p.followScript(script, used)
			}
		}
	}
}

// splitCommands returns the words of each simple command in a shell line,
// without quotes and without the files that output is sent to.
func splitCommands(line string) [][]string {
	var (
		commands            [][]string
		words               []string
		word                strings.Builder
		quote               rune
		escaped, redirected bool
	)
	endWord := func() {
		if word.Len() > 0 && !redirected {
			words = append(words, word.String())
		}
		redirected = redirected && word.Len() == 0
		word.Reset()
	}
	for _, r := range line {
		switch {
		case escaped:
			escaped = false
			word.WriteRune(r)
		case r == '\\' && quote != '\'':
			escaped = true
		case r == quote, r == '\n' && quote != 0: // a comment's apostrophe ends with its line
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && strings.ContainsRune(";|&()`\n", r):
			endWord()
			commands, words = append(commands, words), nil
		case quote == 0 && strings.ContainsRune(" \t\r<>", r):
			endWord()
			redirected = redirected || r == '>'
		default:
			word.WriteRune(r)
		}
	}
	endWord()
	return append(commands, words)
}

// isCompound reports whether a word is a line of several, each of them shorter.
func isCompound(word string) bool { return len(slices.Concat(splitCommands(word)...)) > 1 }
