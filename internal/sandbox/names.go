package sandbox

import (
	"slices"

	"github.com/usher/usher/internal/egress/names"
	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// openNames lets programs that ignore the proxy variables reach allowed hosts.
// If that fails they reach nothing, and the rest of the sandbox works.
func (s *Sandbox) openNames() {
	if !s.Confined() || !Has(s.backend.Name(), jail.PrivateLoopback) {
		return
	}
	var config []byte
	if path := s.readablePath("/etc/resolv.conf"); path != "" {
		config, _ = survey.ReadFile(path) // programs then assume what we do
	}
	s.names = &names.Service{Proxy: s.proxy, Policy: s.Policy, Config: names.ParseConfig(string(config)), Problem: s.namesProblem}
	s.closeWith(s.names)
	s.jail.EachNetwork(func(network backend.Network) { s.namesProblem(s.names.Serve(network)) })
}

func (s *Sandbox) namesProblem(err error) {
	if err != nil && !s.ending.Load() {
		s.events.Emit(Event{Kind: Denied, Message: "cannot serve a program that ignores the proxy: " + err.Error(), Hint: "give it the proxy in $HTTPS_PROXY"})
	}
}

// Unpublished returns the ports on which commands listen and that are not published.
func (s *Sandbox) Unpublished() []int {
	if !s.Confined() || !Has(s.backend.Name(), jail.PrivateLoopback) {
		return nil
	}
	published := s.Policy().Ports(policy.Publish)
	ports := slices.DeleteFunc(s.jail.Listening(), func(port int) bool {
		return slices.ContainsFunc(published, func(m policy.PortMap) bool { return m.Inside == port })
	})
	slices.Sort(ports)
	return slices.Compact(ports)
}
