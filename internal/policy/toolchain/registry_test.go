package toolchain

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/test/kit"
)

// withRealTools lays out a home in which this machine's own tools run.
func withRealTools(t *testing.T, program string, files []string, env ...string) Request {
	if _, err := exec.LookPath(program); err != nil {
		kit.Unavailable(t, program+" is not installed")
	}
	files = append(files, ".config/go/telemetry/mode: off") // or go leaves a child writing there
	req := lay(t, files, append([]string{"PATH=~/app/bin:" + os.Getenv("PATH")}, env...)...)
	req.Env = append(req.Env, "RUSTUP_HOME="+cmp.Or(os.Getenv("RUSTUP_HOME"), filepath.Join(os.Getenv("HOME"), ".rustup")))
	req.Home = t.TempDir()
	return req
}

func ask(t *testing.T, req Request, name string) (policy.Layer, error) {
	return Registries(t.Context(), req, []policy.Rule{{Target: name, Source: "test", Required: true}})
}

func openings(l policy.Layer) (targets []string) {
	for _, r := range l.Rules {
		if r.Kind == policy.Host || r.Kind == policy.Port {
			targets = append(targets, r.Target)
		}
	}
	return targets
}

func TestRegistriesAreTheUsersOwnWithoutCredentials(t *testing.T) {
	for _, c := range []struct {
		name, program string
		files         []string
		hosts, inside string
	}{
		{"go", "go", []string{
			".config/go/env: GOPROXY=https://u:SECRET@go.example/p|other.example:8443,direct\nGOSUMDB=sums.example+key\n",
		}, "go.example:443 other.example:8443 sums.example:443", "GOPROXY=https://go.example/p|https://other.example:8443,direct"},
		{"npm", "npm", []string{
			".npmrc: registry=https://npm.example/\n//npm.example/:_authToken=SECRET\n@team:registry=http://localhost:4873/\n",
			"app/.npmrc: registry=https://project.example/", "app/package.json: {}",
		}, "forward:4873 npm.example:443", "@team:registry=http://localhost:4873/\nregistry=https://npm.example/\n"},
		{"pip", "python3", []string{
			".config/pip/pip.conf: [global]\nindex-url = https://SECRET@pip.example/simple\nextra-index-url = http://more.example/s?key=SECRET\n",
			"app/pip/__init__.py: raise SystemExit(1)",
		}, "pip.example:443 more.example:80", "PIP_INDEX_URL=https://pip.example/simple"},
		{"cargo", "cargo", []string{
			".cargo/config.toml: \uFEFF[source.crates-io]\r\nreplace-with = 'mirror'\r\n[registries.mirror]\nindex = 'sparse+https://crates.example/'\ntoken = 'SECRET'\n",
			`.cargo/registry/index/crates.example-1a2b/config.json: {"dl":"https://files.example/{crate}"}`,
			`.cargo/registry/index/project.example-1a2b/config.json: {"dl":"https://project.example"}`,
			"app/.cargo/config.toml: [registries.project]\nindex = 'sparse+https://project.example/'",
		}, "crates.example:443 files.example:443", "replace-with = 'mirror'"},
	} {
		t.Run(c.name, func(t *testing.T) {
			req := withRealTools(t, c.program, append(c.files, "app/bin/"+c.program+": #!/bin/sh\nexit 1"),
				"npm_execpath=x", "npm_config_registry=https://project.example/", "PIP_CONFIG_FILE=~/app/pip.conf")
			t.Chdir(req.Workspace)
			layer, err := ask(t, req, c.name)
			if got := strings.Join(openings(layer), " "); err != nil || got != c.hosts {
				t.Fatalf("got %q, %v; want %q", got, err, c.hosts)
			}
			p := resolve(t, req, layer)
			inside := fmt.Sprint(p.Environ(nil), p.Notes())
			for _, file := range []string{".npmrc", ".cargo/config.toml"} {
				data, _ := os.ReadFile(filepath.Join(req.Home, file))
				inside += string(data)
			}
			if !strings.Contains(inside, c.inside) || strings.Contains(inside, "SECRET") {
				t.Errorf("the tool inside gets %s", inside)
			}
		})
	}
}

func TestToolsWithNoSettingsReportTheirDefault(t *testing.T) {
	for name, program := range map[string]string{"go": "go", "npm": "npm", "pip": "python3", "cargo": "cargo"} {
		t.Run(name, func(t *testing.T) {
			layer, err := ask(t, withRealTools(t, program, nil), name)
			if err != nil || len(openings(layer)) == 0 {
				t.Errorf("hosts %v, %v", openings(layer), err)
			}
			if name == "cargo" && !strings.Contains(fmt.Sprint(layer.Notes), "--allow-host") {
				t.Errorf("the download host is unknown, and no note says so: %v", layer.Notes)
			}
		})
	}
}

func TestRegistryThatCannotBeLearnedNamesTheNextStep(t *testing.T) {
	for want, files := range map[string][]string{
		"not on PATH":         {"app/bin/npm: #!/bin/sh"},
		"a sandbox can write": {"bin/npm: #!/bin/sh", ".npmrc -> app/npmrc"},
		"it broke":            {"bin/npm: #!/bin/sh\necho it broke >&2; exit 1"},
		"unexpected answer":   {"bin/npm: #!/bin/sh\necho hello"},
	} {
		req := lay(t, files, "PATH=~/app/bin:~/bin")
		if _, err := ask(t, req, "npm"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "--allow-host") {
			t.Errorf("want %q and the next step; got %v", want, err)
		}
		if layer, err := Registries(t.Context(), req, []policy.Rule{{Target: "npm"}}); err != nil || len(layer.Notes) != 1 || len(layer.Rules) != 0 {
			t.Errorf("from settings, want one warning; got %+v, %v", layer, err)
		}
	}
	if _, err := ask(t, lay(t, nil), "maven"); err == nil || !strings.Contains(err.Error(), "go, npm, pip or cargo") {
		t.Errorf("an unknown name: %v", err)
	}
}
