package settings

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/usher/usher/internal/sys/jsonfile"
)

// A dialect is one tool's format, named as messages name it. A named file has
// none until its content has been seen.
type dialect string

const (
	usher    dialect = "usher"
	claude   dialect = "Claude Code"
	deepCode dialect = "DeepCode"
	codex    dialect = "Codex"
	srt      dialect = "srt"
	fence    dialect = "fence"
)

// dialectAt returns the dialect that a file's path gives away, or "".
func (req Request) dialectAt(path string) dialect {
	dir, name := filepath.Dir(path), filepath.Base(path)
	switch folder := filepath.Base(dir); {
	case strings.HasSuffix(name, "srt-settings.json"):
		return srt
	case slices.Contains([]string{"fence.json", "fence.jsonc"}, strings.TrimPrefix(name, ".")):
		return fence
	case strings.HasSuffix(name, ".toml"):
		return codex
	case folder == ".usher" || dir == req.Dirs.Config:
		return usher
	case folder == ".claude" || dir == req.claudeDir():
		return claude
	case folder == ".deepcode":
		return deepCode
	default:
		return ""
	}
}

// detect tells a dialect by its keys. Where they fit several it is usher's,
// which lets no mistake pass.
func detect(root *jsonfile.Node) dialect {
	has := func(paths string) bool { return hasAny(root, paths) }
	if schema := root.Get("$schema"); schema != nil {
		switch name := strings.ToLower(schema.Text); {
		case strings.Contains(name, "usher"):
			return usher
		case strings.Contains(name, "deepcode"):
			return deepCode
		case strings.Contains(name, "claude"):
			return claude
		case strings.Contains(name, "fence"):
			return fence
		}
	}
	switch {
	case has(`version imports backend daemon sandbox.readOnly sandbox.env sandbox.secrets sandbox.limits sandbox.filesystem.allowDevices
		sandbox.network.allowedRegistries sandbox.network.publishPorts sandbox.network.forwardPorts`):
		return usher
	case has(fenceOnly) && !has("sandbox permissions"):
		return fence
	case has("filesystem network credentials") && !has("sandbox permissions"):
		return srt
	case has("sandbox.mode"):
		return deepCode
	case has(`permissions.allow permissions.ask permissions.deny permissions.defaultMode permissions.blockReadsOutsideWorkingDirectories
		sandbox.enabled sandbox.credentials sandbox.excludedCommands sandbox.autoAllowBashIfSandboxed sandbox.failIfUnavailable
		sandbox.allowUnsandboxedCommands sandbox.network.allowLocalBinding
		model env hooks statusLine enabledPlugins apiKeyHelper outputStyle attribution enableAllProjectMcpServers`):
		return claude
	default:
		return usher
	}
}

// hasAny reports whether one of some dotted paths, separated by blanks, is a key.
func hasAny(root *jsonfile.Node, paths string) bool {
	return slices.ContainsFunc(strings.Fields(paths), func(path string) bool {
		return root.Get(strings.Split(path, ".")...) != nil
	})
}

func (f *file) dialectKeys() []key {
	switch f.dialect {
	case claude:
		return f.claudeKeys()
	case deepCode:
		return f.deepCodeKeys()
	case srt:
		return f.srtKeys()
	case fence:
		return f.fenceKeys()
	case codex:
		return f.codexKeys()
	default:
		return f.usherKeys()
	}
}
