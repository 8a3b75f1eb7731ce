package settings

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// maxUnknown bounds the keys for which a spelling is sought.
const maxUnknown = 1000

// unknown judges a member that is no key of the dialect. A guess at what was
// meant goes into the message, and never into a rule.
func (f *file) unknown(prefix string, value *node) {
	name := value.Key.Text
	// Other tools keep much besides the sandbox in these two objects.
	shared := f.dialect != usher && f.dialect != srt && f.dialect != fence && (prefix == "" || prefix == "permissions.")
	if f.unknownKeys++; f.unknownKeys == maxUnknown+1 {
		f.report(Error, value.Key, "the file has more unknown keys than the limit of %d", maxUnknown)
	}
	if f.unknownKeys > maxUnknown || f.dialect != usher && isComment(name) {
		return
	}
	if f.dialect == codex && prefix == "" && f.isCodexTable(value) {
		return
	}
	meant := f.suggest(prefix, name, shared)
	if shared && meant == "" {
		return
	}
	message := fmt.Sprintf("unknown key %.80q", prefix+name)
	switch {
	case isComment(name):
		message += "; write a comment as // text"
	case f.dialect == usher && f.isClaudes(prefix+name):
		message += "; it is Claude Code's, and belongs in .claude/settings.json, which usher imports"
	case meant == prefix+name:
		message += "; write each part of it as an object of its own"
	case meant != "":
		message += fmt.Sprintf("; did you mean %q?", meant)
	case f.dialect == usher:
		message += "; the keys here are " + strings.Join(f.namesUnder(prefix), ", ")
	default:
		message += " does nothing"
	}
	restricts := slices.ContainsFunc(f.keys, func(k key) bool { return k.path == meant && k.restricts })
	switch {
	case f.dialect == usher:
		f.report(Error, value.Key, "%s", message)
	case restricts && isSet(value) || holdsRestriction(value):
		f.report(Error, value.Key, "a restriction would be lost: %s", message)
	default:
		f.report(policy.Warning, value.Key, "%s", message)
	}
}

// isClaudes reports whether Claude Code has a key that the file's dialect lacks.
func (f *file) isClaudes(path string) bool {
	has := func(k key) bool { return strings.HasPrefix(k.path+".", path+".") }
	return !slices.ContainsFunc(f.keys, has) && slices.ContainsFunc(f.claudeKeys(), has)
}

// namesUnder returns the keys of one object.
func (f *file) namesUnder(prefix string) []string {
	var names []string
	for _, k := range f.keys {
		if rest, ok := strings.CutPrefix(k.path, prefix); ok {
			if name, _, _ := strings.Cut(rest, "."); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// suggest returns the path of the key that was probably meant, or "". In a
// shared object, a key from elsewhere counts only if its name is unmistakable.
func (f *file) suggest(prefix, name string, shared bool) string {
	if near := jsonfile.Nearest(name, f.namesUnder(prefix)); near != "" {
		return prefix + near
	}
	name = name[strings.LastIndexByte(name, '.')+1:]
	if usual := usualName(prefix, name); usual != "" {
		name = usual
	}
	f.index()
	near := jsonfile.Nearest(name, f.names)
	if near == "" || shared && len(near) < len("denyRead") && near != name {
		return ""
	}
	return f.namePaths[slices.Index(f.names, near)]
}

// index lists each name in the dialect, of a key or an object, with its path.
// Most imported files have unknown keys, so this is done once.
func (f *file) index() {
	if f.names != nil {
		return
	}
	for _, k := range f.keys {
		end := -1
		for name := range strings.SplitSeq(k.path, ".") {
			if end += 1 + len(name); !slices.Contains(f.names, name) {
				f.names, f.namePaths = append(f.names, name), append(f.namePaths, k.path[:end])
			}
		}
	}
}

// usualName maps names that people invent, or know from other tools, to ours.
func usualName(prefix, name string) string {
	word := strings.ToLower(strings.ReplaceAll(name, "_", ""))
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(word, part) })
	}
	denies := has("den", "block", "disallow")
	switch {
	case has("host", "domain") && has("allow", "additional", "den", "block") || strings.HasSuffix(prefix, "network.") && (word == "allow" || word == "deny"):
		if denies {
			return "deniedDomains"
		}
		return "allowedDomains"
	case has("writepath", "writable", "writedir"):
		if denies {
			return "denyWrite"
		}
		return "allowWrite"
	case has("readpath", "readable", "readdir"):
		if denies {
			return "denyRead"
		}
		return "allowRead"
	case word == "hide" || word == "hidden":
		return "denyRead"
	case word == "protect":
		return "denyWrite"
	case word == "adddir" || word == "adddirs" || word == "additionaldirs":
		return "additionalDirectories"
	default:
		return ""
	}
}

// isComment reports whether a key stands in for a comment, as it must in JSON.
func isComment(name string) bool {
	return name != "" && strings.Contains("_/#$", name[:1]) || strings.HasPrefix(strings.ToLower(name), "comment")
}

// isSet reports whether a value asks for anything.
func isSet(n *node) bool {
	if n.Kind == jsonfile.Array || n.Kind == jsonfile.Object {
		return len(n.Items) > 0
	}
	return n.Kind != jsonfile.Null && n.Text != "" && n.Text != "false"
}

// holdsRestriction reports whether a value, or one within it, reads as a deny.
func holdsRestriction(n *node) bool {
	if n.Key != nil {
		name := strings.ToLower(strings.TrimPrefix(path.Ext("."+n.Key.Text), "."))
		if isComment(name) {
			return false
		}
		for _, start := range []string{"deny", "denied", "block", "disallow", "forbid"} {
			if strings.HasPrefix(name, start) && isSet(n) || name == "mode" && n.Text == start {
				return true
			}
		}
	}
	return slices.ContainsFunc(n.Items, holdsRestriction)
}
