package resolve

import (
	"errors"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/usher/usher/internal/egress"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
)

// Requestable returns what a sandbox's request for a target is about, in the
// form that an edit names it by, or why that may not be asked for. A request is
// answered with one key, so it reaches less far than the user's own command.
// The errors go to the sandbox, and so never say where a link leads.
func (r *Resolution) Requestable(kind policy.Kind, typed string) (string, error) {
	switch kind {
	case policy.Write, policy.Read:
		return r.requestableDir(kind, typed)
	case policy.Host:
		return r.requestableHost(typed)
	case policy.Port:
		m, err := policy.ParsePortTarget(typed)
		return m.String(), err
	default:
		return "", fmt.Errorf("%.40q is not a kind of request", kind)
	}
}

func (r *Resolution) requestableHost(typed string) (string, error) {
	host, err := policy.ParseHost(typed)
	if err != nil {
		return "", err
	}
	if host.Host == "*" {
		return "", errors.New("every host is too much to request; name the ones that are needed")
	}
	if addr, err := netip.ParseAddr(host.Host); err == nil && (addr.IsLinkLocalUnicast() || slices.Contains(metadataAddresses, host.Host)) {
		return "", errors.New("it cannot be requested, as cloud machines serve their credentials at such addresses")
	}
	if d := r.CanConnect(host.Host, host.Port); !d.Allowed && d.Rule != nil {
		return "", errors.New("it cannot be requested: " + d.Reason)
	}
	return host.String(), nil
}

// metadataAddresses are those of cloud metadata services that are not link-local.
var metadataAddresses = []string{"fd00:ec2::254", "fd20:ce::254", "100.100.100.200", "168.63.129.16"}

func (r *Resolution) requestableDir(kind policy.Kind, typed string) (string, error) {
	if !path.IsAbs(typed) || len(typed) > 4096 || strings.ContainsRune(typed, 0) {
		return "", errors.New("it is not a path")
	}
	place := paths.Find(path.Clean(typed))
	for _, at := range []string{path.Clean(typed), place.Path} {
		if r.Grants(kind, at) {
			continue
		}
		if rule := r.denial(kind, at); rule != nil {
			return "", fmt.Errorf("it cannot be requested, as a rule closes it (%s)", rule.Source)
		}
	}
	switch at := place.Path; {
	case place.Info == nil || !place.Info.IsDir():
		return "", errors.New("it is not a directory outside the sandbox; name one that exists")
	case r.Grants(kind, at):
	case policy.Within(r.Home, at) || at == policy.TempDir:
		return "", errors.New("it is too wide to request; name the directory that is needed")
	case policy.Within(at, "/dev") || policy.Within(at, "/proc") || policy.Within(at, "/sys"):
		return "", errors.New("it cannot be requested, as it belongs to the kernel")
	case kind == policy.Write && r.Frame().ReadOnly:
		return "", errors.New("the sandbox is read-only, so only reading can be requested")
	}
	return place.Path, nil
}

// denial returns a rule that hides a path, or protects it from this access.
func (r *Resolution) denial(kind policy.Kind, at string) *policy.Rule {
	for rule := range r.Each(policy.Hide, policy.Protect) {
		if rule.Kind == policy.Protect && kind != policy.Write {
			continue
		}
		if rule.Glob && paths.Covers(rule, at) {
			return &rule
		}
		// Hiding the whole home takes nothing away, as it is private anyway.
		if !rule.Glob && !policy.Within(r.Home, rule.Target) && (policy.Within(at, rule.Target) || rule.Via != "" && policy.Within(at, rule.Via)) {
			return &rule
		}
	}
	return nil
}

// Grants reports whether the policy gives what an edit of that kind would.
func (r *Resolution) Grants(kind policy.Kind, target string) bool {
	switch kind {
	case policy.Write:
		return r.CanWrite(target, target).Allowed
	case policy.Read:
		return r.CanRead(target).Allowed
	case policy.Host:
		return r.grantsHost(target)
	default:
		return slices.ContainsFunc(r.Active(kind), func(rule policy.Rule) bool { return rule.Target == target })
	}
}

func (r *Resolution) grantsHost(target string) bool {
	host, err := policy.ParseHost(target)
	if err != nil {
		return false
	}
	if strings.HasPrefix(host.Host, "*") {
		return slices.ContainsFunc(r.Active(policy.Host), func(rule policy.Rule) bool {
			allowed, err := policy.ParseHost(rule.Target)
			return err == nil && allowed.Match(host.Host, host.Port)
		})
	}
	d := egress.Decide(r.Policy, host.Host, host.Port)
	return d.Allowed && d.Rule.Kind == policy.Host // not one that is open only for a secret
}

// WithoutSaved returns the resolution without a port that could not be opened,
// if nothing but a saved grant asks for that.
func (r *Resolution) WithoutSaved(m policy.PortMap, cause error) (*Resolution, bool) {
	source := ""
	for _, layer := range r.layers {
		for _, rule := range layer.Rules {
			if rule.Kind == policy.Port && rule.Active() && rule.Target == m.String() {
				if !rule.Saved {
					return nil, false
				}
				source = rule.Source
			}
		}
	}
	note := policy.Note{Level: policy.Warning, Source: source, Message: cause.Error()}
	next, _, err := r.EditNow(Edit{Kind: policy.Port, Remove: true, Targets: []string{m.String()}, Notes: []policy.Note{note}})
	return next, err == nil
}
