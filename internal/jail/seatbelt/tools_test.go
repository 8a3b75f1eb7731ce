package seatbelt

import (
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/jail/backend"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/paths"
	"github.com/usher/usher/internal/sys/dirs"
)

func TestTheCertificateServiceIsOpenOnlyWithAnAllowedHost(t *testing.T) {
	for _, hosts := range [][]string{nil, {"api.example"}} {
		layer := policy.Layer{Origin: policy.User}
		layer.Add(policy.Host, "the flag", hosts...)
		resolved, err := policy.Resolve(policy.Frame{Workspace: work, Home: home}, layer)
		if err != nil {
			t.Fatal(err)
		}
		p := sample()
		p.plan.Online = backend.Build(resolved, paths.New(), state).Online
		text := mustRender(t, p)
		for service, want := range map[string]bool{
			"trustd.agent": hosts != nil, "SystemConfiguration.configd": true,
			"SecurityServer": false, "securityd.xpc": false, "dnssd.service": false,
		} {
			if got := strings.Contains(text, `(global-name "com.apple.`+service+`")`); got != want {
				t.Errorf("with hosts %q, %s is open: %v", hosts, service, got)
			}
		}
	}
}

func TestToolsThatIgnoreTMPDIRAreSentWhereTheyCanWrite(t *testing.T) {
	p := sample()
	text, env := mustRender(t, p), dirs.Environ(TempEnviron(p.temp))
	for _, name := range []string{"TMPDIR", "CLAUDE_CODE_TMPDIR", "TMPPREFIX", "xcrun_db", "CLANG_MODULE_CACHE_PATH"} {
		if at := env.Get(name); !policy.Within(at, p.temp) || !allows(text, "file-write-create", at) {
			t.Errorf("%s is %q, which is not private and writable", name, at)
		}
	}
	if allows(text, "file-write-data", "/private/var/folders/ab/cd/T/xcrun_db") {
		t.Error("a command can choose what git runs outside")
	}
	if got := TempEnviron(policy.TempDir); !slices.Equal(got, []string{"TMPDIR=/tmp"}) {
		t.Errorf("with a private /tmp: %q", got)
	}
}
