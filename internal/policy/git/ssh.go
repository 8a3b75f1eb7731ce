package git

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/usher/usher/internal/policy"
)

// routeSSH makes git's ssh go through the proxy, which ssh would not do by itself.
func (s *surveyor) routeSSH() {
	if len(s.Connect) == 0 {
		return
	}
	known := filepath.Join(s.Dirs.Home, ".ssh", "known_hosts")
	if s.SSHAgent { // the list says where the user has been, so it comes only with a way to log in
		s.layer.Add(policy.Read, source, known)
	}
	var proxy string
	for _, arg := range s.Connect {
		proxy += policy.Quote(strings.ReplaceAll(arg, "%", "%%")) + " "
	}
	// Hosts accepted inside go to the first file, in the private home.
	hosts := fmt.Sprintf(`UserKnownHostsFile="%s" "%s"`, filepath.Join(s.Dirs.Home, ".known_hosts"), known)
	// With -F, ssh skips the system's files, whose owner it cannot recognise
	// in a user namespace. The user's own file is read if it was granted.
	command := fmt.Sprintf(`ssh -F "$(test -r ~/.ssh/config && echo ~/.ssh/config || echo /dev/null)" -o ControlPath=none -o %s -o %s`,
		policy.Quote("ProxyCommand="+proxy+"%h %p"), policy.Quote(strings.ReplaceAll(hosts, "%", "%%")))
	s.layer.Rules = append(s.layer.Rules, policy.EnvRule("GIT_SSH_COMMAND="+command, source))
}

// signing returns the settings with which the granted agent signs commits, or
// nil if it cannot.
func (s *surveyor) signing() config {
	if !s.SSHAgent || s.global.get("gpg.format") != "ssh" {
		return nil
	}
	key := strings.TrimPrefix(s.global.get("user.signingkey"), "key::")
	if path := s.Dirs.Expand(key); filepath.IsAbs(path) {
		key = firstLine(strings.TrimSuffix(path, ".pub") + ".pub")
	}
	if !strings.HasPrefix(key, "ssh-") && !strings.HasPrefix(key, "ecdsa-") && !strings.HasPrefix(key, "sk-") {
		return nil
	}
	out := config{{key: "gpg.format", value: "ssh"}, {key: "user.signingkey", value: "key::" + key}}
	for _, name := range []string{"commit.gpgsign", "tag.gpgsign"} {
		if s.global.enabled(name) {
			out = append(out, entry{key: name, value: "true"})
		}
	}
	return out
}
