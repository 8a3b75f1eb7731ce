package settings

import (
	"net/netip"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/jsonfile"
)

func (f *file) srtKeys() []key {
	const byHost = "it allows or denies a host whole, so list the host under network.deniedDomains or remove this key"
	return slices.Concat(
		f.listKeys("", f.srtPaths),
		f.runtimeKeys("", func(*node, policy.Kind) (string, bool) { return f.root, true }),
		f.unhonoured("", "default filesystem.default network.default", "usher always denies what is not allowed"),
		f.unhonoured("", "filesystem.allowGitConfig", noWeakening),
		f.unhonoured("", "allowPty network.strictAllowlist", already),
		f.unhonoured("", "mandatoryDenySearchDepth seccomp javaAgentJarPath git windows network.deniedDomainReasons", ownTools),
		f.unhonoured("network.", "allowLocalPorts", usePorts),
		f.unhonoured("network.", "parentProxy", "set HTTPS_PROXY outside to chain a proxy after usher's"),
		f.unhonoured("network.", "allowRead allowWrite ambiguousRequestTarget allowPlaintextHeaderSet", noDecrypt),
		f.unenforceable("network.", "denyRead denyWrite askRead askWrite mitmProxy", byHost),
		f.unenforceable("network.", "stripResponseHeaders refuseOpaqueTunnels requireHostMatch", "its proxy does not look into connections, so remove this key"),
		[]key{{path: "network.deniedResolvedAddresses", read: f.texts(f.deniedAddress), restricts: true}},
	)
}

// srtPaths reads paths, each a string or {"path": ..., "literal": true}.
func (f *file) srtPaths(kind policy.Kind) func(*node) {
	read := f.list(func(n *node) {
		literal := n.Get("literal")
		if path := n.Get("path"); path != nil {
			n = path
		}
		if f.is(jsonfile.String, n) {
			f.addPath(n, kind, f.root, literal != nil && literal.Text == "true")
		}
	})
	return func(n *node) {
		read(n)
		if kind == policy.Write && f.root != "" && !slices.ContainsFunc(f.layer.Rules, func(r policy.Rule) bool {
			return r.Kind == policy.Write && r.Active() && policy.Within(f.root, r.Target)
		}) {
			f.warnAs(policy.Grave, n.Key, "%s would keep the workspace read-only, as it is not listed here; usher does that only with --read-only", f.dialect)
		}
	}
}

// deniedAddress reads an address or a range that no name may resolve to.
func (f *file) deniedAddress(n *node) {
	block, err := netip.ParsePrefix(n.Text)
	if addr, addrErr := netip.ParseAddr(n.Text); addrErr == nil {
		block, err = addr.WithZone("").Prefix(addr.BitLen())
	}
	switch {
	case err != nil:
		f.mistake(n, "%.80q is neither an address nor a range", n.Text)
	case block.IsSingleIP():
		f.add(n, policy.Rule{Kind: policy.DenyHost, Target: policy.HostPattern{Host: block.Addr().Unmap().String()}.String()})
	case isPrivate(block):
		f.add(n, policy.Rule{Kind: policy.Setting, Target: n.Text}.Ignore("usher never lets a name resolve to a private address that is not listed"))
	default:
		f.mistake(n, "a restriction would be lost: usher cannot deny the range %s; list single addresses", block)
	}
}

func isPrivate(block netip.Prefix) bool {
	private := []string{"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fe80::/10"}
	return slices.ContainsFunc(private, func(text string) bool {
		outer := netip.MustParsePrefix(text)
		return outer.Bits() <= block.Bits() && outer.Contains(block.Addr())
	})
}
