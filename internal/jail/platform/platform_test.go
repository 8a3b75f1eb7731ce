package platform

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestEachObstacleHasItsFix(t *testing.T) {
	const apparmor = "proc/sys/kernel/apparmor_restrict_unprivileged_userns"
	for _, c := range []struct {
		files map[string]string
		env   []string
		fix   string
	}{
		{},
		{files: map[string]string{apparmor: "0", "proc/sys/kernel/osrelease": "5.15.167.4-microsoft-standard-WSL2"}},
		{files: map[string]string{apparmor: "1\n"}, fix: "apparmor_parser -r /etc/apparmor.d/usher"},
		{files: map[string]string{apparmor: "1\n", ".dockerenv": ""}, fix: "--security-opt"},
		{files: map[string]string{apparmor: "1\n"}, env: []string{"USHER_SANDBOX=box"}, fix: "outside the sandbox"},
		{files: map[string]string{"proc/sys/user/max_user_namespaces": "0\n"}, fix: "user.max_user_namespaces=15000"},
		{files: map[string]string{"proc/sys/kernel/unprivileged_userns_clone": "0\n"}, fix: "unprivileged_userns_clone=1"},
		{files: map[string]string{"proc/sys/kernel/osrelease": "4.4.0-19041-Microsoft\n"}, fix: "wsl --set-version"},
	} {
		root := fstest.MapFS{"proc/self/ns/user": {}}
		for name, content := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(content)}
		}
		if got, found := (Machine{Root: root, Env: c.env}).Obstacle(); found != (c.fix != "") || !strings.Contains(got.Fix, c.fix) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
