package settings

import (
	"strings"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

// Why usher does not honour keys that several tools have.
const (
	staysOn     = "only usher's own user settings, or --unconfined, turn confinement off"
	noEscape    = "usher runs every command in the sandbox"
	noWeakening = "usher does not weaken its sandbox on another tool's setting"
	ownTools    = "it tunes the other tool's sandbox, which usher does not use"
	already     = "usher always behaves so"
	noDecrypt   = "usher's proxy does not decrypt or rewrite traffic"
	useSocket   = "it does nothing on Linux in the tool itself; grant a socket with usher's --socket"
	usePorts    = "it does nothing on Linux in the tool itself; open a port with usher's --publish or --forward"
)

// unhonoured returns keys that show as ignored, for one reason, when they are set.
func (f *file) unhonoured(prefix, names, reason string) []key {
	var keys []key
	for name := range strings.FieldsSeq(names) {
		keys = append(keys, key{path: prefix + name, read: func(n *node) {
			if isSet(n) || n.Kind == jsonfile.Object {
				f.ignoreKey(n, reason)
			}
		}})
	}
	return keys
}

// ignoreKey records that the key being read has no effect.
func (f *file) ignoreKey(n *node, reason string) {
	f.add(n.Key, policy.Rule{Kind: policy.Setting, Target: f.key.path}.Ignore(reason))
	if len(f.problems) < maxProblems {
		f.problems = append(f.problems, Problem{n.Key.Pos, n.Key.End, policy.Info, "usher ignores this key: " + reason})
	}
}

// unenforceable returns keys that restrict in a way that usher cannot.
func (f *file) unenforceable(prefix, names, advice string) []key {
	var keys []key
	for name := range strings.FieldsSeq(names) {
		keys = append(keys, key{path: prefix + name, restricts: true, read: func(n *node) {
			if isSet(n) {
				f.report(Error, n.Key, "a restriction would be lost: usher cannot enforce %s; %s", f.key.path, advice)
			}
		}})
	}
	return keys
}

// runtimeKeys are those of srt's that Claude Code, which embeds it, has too.
func (f *file) runtimeKeys(prefix string, base func(*node, policy.Kind) (string, bool)) []key {
	keys := []key{
		{path: prefix + "credentials.files", restricts: true, read: f.credentials("path", func(n *node) {
			if dir, ok := base(n, policy.Hide); ok {
				f.addPath(n, policy.Hide, dir, false)
			}
		})},
		{path: prefix + "credentials.envVars", restricts: true, read: f.credentials("name", func(n *node) {
			f.variable(n, policy.Rule{Kind: policy.DenyEnv})
		})},
	}
	for _, group := range [][2]string{
		{"enableWeakerNestedSandbox enableWeakerNetworkIsolation allowAppleEvents allowNestedUserNamespaces filesystem.disabled network.allowMachLookup", noWeakening},
		{"ignoreViolations ripgrep bwrapPath socatPath", ownTools},
		{"credentials.preset", "usher hides the usual credentials by itself, and passes a variable only if you grant it"},
		{"network.allowUnixSockets network.allowAllUnixSockets", useSocket},
		{"network.allowLocalBinding", usePorts},
		{"network.httpProxyPort network.socksProxyPort", "usher filters with its own proxy; set HTTPS_PROXY outside to chain yours after it"},
		{"network.tlsTerminate credentials.allowPlaintextInject credentials.awsPairs credentials.sigv4", noDecrypt},
	} {
		keys = append(keys, f.unhonoured(prefix, group[0], group[1])...)
	}
	return keys
}

// credentials reads a list of secrets, each named by one field. usher cannot
// show a stand-in for one, so it withholds those that are to be masked.
func (f *file) credentials(field string, withhold func(*node)) func(*node) {
	return f.list(func(entry *node) {
		name, mode := entry.Get(field), entry.Get("mode")
		if name == nil || name.Kind != jsonfile.String || mode == nil {
			f.mistake(entry, `each entry of %s must look like {%q: "...", "mode": "deny"}`, f.key.path, field)
			return
		}
		for _, member := range entry.Items {
			if member.Key.Text == field && member != name {
				f.mistake(member.Key, "%q appears twice; write an entry for each", field)
			}
		}
		switch {
		case !f.oneOf(mode, "deny", "mask"):
		case mode.Text == "deny":
			withhold(name)
		case field == "name" && f.layer.Origin == policy.Project:
			f.skip(name, policy.Setting, "a project cannot mask a variable; usher passes it only if you grant it")
		default:
			f.report(policy.Warning, name, "usher cannot mask %.80q, and withholds it instead", name.Text)
			withhold(name)
		}
	})
}
