package settings

import (
	"slices"
	"strings"

	"github.com/usher/usher/internal/policy"
)

func (f *file) deepCodeKeys() []key {
	return slices.Concat(
		f.sharedKeys(f.paths),
		f.permissionKeys(f.deepCodeRulePath),
		f.unhonoured("sandbox.", "excludedCommands", noEscape),
		f.unhonoured("sandbox.", "network.allowUnixSockets", useSocket),
		f.unhonoured("sandbox.", "network.allowLocalBinding", usePorts),
		[]key{
			{path: "sandbox.enabled", read: f.when("false", func(n *node) { f.ignoreKey(n, staysOn) })},
			{path: "sandbox.mode", read: f.deepCodeMode, restricts: true},
		},
	)
}

func (f *file) deepCodeMode(n *node) {
	switch {
	case !f.oneOf(n, "read-only", "workspace-write", "danger-full-access"):
	case n.Text == "read-only":
		f.readOnly = true
		f.report(policy.Info, n, "this makes the sandbox read-only")
	case n.Text == "danger-full-access":
		f.ignoreKey(n, staysOn)
	}
}

// deepCodeRulePath reads the path in a permission rule, which DeepCode takes as
// a prefix. A deny so covers longer names too; a grant covers just the path.
func (f *file) deepCodeRulePath(text string, kind policy.Kind) []writtenPath {
	at := f.anchor(strings.TrimSuffix(strings.TrimSuffix(text, ":*"), " *"), f.root)
	name := at.rest[strings.LastIndexByte(at.rest, '/')+1:]
	topLevel := at.base == "/" && strings.Count(at.rest, "/") == 1
	if kind.IsGrant() || strings.Trim(name, ".") == "" || strings.HasSuffix(name, "*") || topLevel {
		return []writtenPath{at}
	}
	return []writtenPath{at, {base: at.base, rest: at.rest + "?*"}}
}
