package settings

import (
	"slices"

	"github.com/usher/usher/internal/policy"
)

// fenceOnly are keys that fence has and srt, whose format it extends, has not.
const fenceOnly = `extends command ssh devices macos forceNewSession runtimeExecPolicy filesystem.defaultDenyRead filesystem.strictDenyRead
	filesystem.allowExecute filesystem.wslInterop network.allowLocalOutbound network.allowLocalOutboundPorts`

func (f *file) fenceKeys() []key {
	const byEffect = "it confines what a command can reach, whatever its name; remove this key from a copy of the file"
	return slices.Concat(
		f.listKeys("", f.srtPaths),
		f.unhonoured("", "allowPty forceNewSession filesystem.defaultDenyRead filesystem.strictDenyRead devices.mode", already),
		f.unhonoured("", "filesystem.allowGitConfig filesystem.wslInterop macos", noWeakening),
		f.unhonoured("", "runtimeExecPolicy command.runtimeExecPolicy command.allow command.useDefaults command.acceptSharedBinaryCannotRuntimeDeny", ownTools),
		f.unhonoured("network.", "httpProxyPort socksProxyPort upstreamProxy", "set HTTPS_PROXY outside to chain a proxy after usher's"),
		f.unhonoured("network.", "allowUnixSockets allowAllUnixSockets", "grant a socket with usher's --socket"),
		f.unhonoured("network.", "allowLocalBinding allowLocalOutbound allowLocalOutboundPorts", "open a port with usher's --publish or --forward"),
		f.unhonoured("", "devices.allow", "grant a device with usher's --device"),
		f.unenforceable("", "command.deny ssh", byEffect),
		[]key{
			{path: "filesystem.allowExecute", read: f.paths(policy.Read)},
			{path: "extends", restricts: true, read: func(n *node) {
				if isSet(n) {
					f.report(Error, n.Key, "this is a file of fence's, and most of its rules are in %.80q, which usher does not have; "+
						"write them out in a copy of the file, or start from usher's defaults with: usher init", n.Text)
				}
			}},
		},
	)
}

// isForeign reports whether a file is in a format that usher does not read,
// or not in this place, and says whose it is.
func (f *file) isForeign(root *node) bool {
	if f.dialect != "" && f.dialect != usher || hasAny(root, "sandbox permissions") {
		return false
	}
	const rewrite = "usher cannot read it; write its rules in usher's own format, starting with: usher init"
	var what, advice string
	switch {
	case hasAny(root, "meta workdir security.groups filesystem.allow filesystem.read filesystem.write filesystem.allow_file network.block"):
		what, advice = "a profile of nono's", rewrite
	case hasAny(root, "additionalReadwritePaths additionalReadonlyPaths networkPolicy"):
		what, advice = "a sandbox file of Cursor's", rewrite
	case hasAny(root, "dockerComposeFile customizations postCreateCommand"):
		what, advice = "a dev container's file", rewrite
	case f.dialect == "" && len(root.Items) == 1 && hasAny(root, "mcpServers"):
		what, advice = "a list of MCP servers", "name it "+MCPFile+" in the project, and run: usher trust"
	case f.dialect == usher && (hasAny(root, "extends") || hasAny(root, "network") && hasAny(root, "filesystem")):
		what, advice = "a file of "+string(detect(root))+"'s", "keep it elsewhere, and name it with --settings"
		if detect(root) == usher {
			return false
		}
	default:
		return false
	}
	f.report(Error, &node{Pos: root.Pos, End: root.Pos}, "this is %s; %s", what, advice)
	return true
}
