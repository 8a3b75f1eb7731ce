package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// lay makes files under a new home, each written "path", "path: content" or
// "link -> target", and returns a request whose workspace is ~/app. In those
// and in env, ~ stands for the home.
func lay(t testing.TB, files []string, env ...string) Request {
	t.Helper()
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		file = strings.ReplaceAll(file, "~", home)
		name, target, link := strings.Cut(file, " -> ")
		name, content, given := strings.Cut(name, ": ")
		if !given {
			content = "#!/bin/sh"
		}
		name = filepath.Join(home, name)
		if err = os.MkdirAll(filepath.Dir(name), 0o755); err == nil && link {
			err = os.Symlink(target, name)
		} else if err == nil {
			mode := os.FileMode(0o755)
			if strings.HasSuffix(name, ".txt") {
				mode = 0o644
			}
			err = os.WriteFile(name, []byte(content), mode)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	req := Request{Dirs: dirs.Dirs{Home: home, State: home + "/state"}, Workspace: home + "/app", Roots: []string{home + "/app"}}
	for _, entry := range env {
		req.Env = append(req.Env, strings.ReplaceAll(entry, "~", home))
	}
	return req
}

// resolve follows the links in the layer's rules, as a launch does.
func resolve(t *testing.T, req Request, layers ...policy.Layer) *policy.Policy {
	t.Helper()
	for _, layer := range layers {
		for i, r := range layer.Rules {
			if resolved, err := filepath.EvalSymlinks(r.Target); r.Kind.IsPath() && err == nil {
				layer.Rules[i].Target = resolved
			}
		}
	}
	p, err := policy.Resolve(policy.Frame{Workspace: req.Workspace, Home: req.Dirs.Home}, layers...)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestSurveyShowsInstallTreesAndNothingBesideThem(t *testing.T) {
	type list = []string
	for _, c := range []struct {
		name                                string
		files, env, programs, shown, unseen list
	}{
		{
			name: "go", files: list{"sdk/go/bin/go", "sdk/go/pkg/tool/x", "sdk/go/src/runtime/runtime2.go", "go/pkg/tool/x", "go/bin/lint", "go/pkg/mod/x"}, env: list{"PATH=~/sdk/go/bin:~/go/bin"},
			shown: list{"sdk/go/src", "go/bin/lint"}, unseen: list{"sdk/other", "go/pkg/mod", "go/src"},
		},
		{
			name: "nvm", files: list{".nvm/versions/node/v22/bin/node", ".nvm/versions/node/v22/etc/npmrc"}, env: list{"PATH=~/.nvm/versions/node/v22/bin"},
			shown: list{".nvm/versions/node/v22/lib/node_modules"}, unseen: list{".nvm/versions/node/v22/etc/npmrc", ".nvm/.cache"},
		},
		{
			name: "pnpm keeps its store private", files: list{".local/share/pnpm/tool", ".local/share/pnpm/global/5/x", ".local/share/pnpm/store/v10/x"},
			env: list{"PATH=~/.local/share/pnpm"}, shown: list{".local/share/pnpm/tool", ".local/share/pnpm/global/5"}, unseen: list{".local/share/pnpm/store"},
		},
		{
			name:  "a named package with its siblings and interpreter",
			files: list{"n/node_modules/@a/cli/cli.js: #!~/rt/bin/node", "n/node_modules/.bin/cli -> ../@a/cli/cli.js", "rt/bin/node", "rt/lib/x"}, programs: list{"../n/node_modules/.bin/cli"},
			shown: list{"n/node_modules/@a/cli-linux", "rt/bin/node", "rt/lib/x"}, unseen: list{"n/.npmrc"},
		},
		{
			name: "links in .local/bin", env: list{"PATH=~/.local/bin"},
			files: list{".local/bin/fmt -> ~/.local/share/pipx/fmt/bin/fmt", ".local/share/pipx/fmt/bin/fmt", ".local/share/pipx/fmt/pyvenv.cfg",
				".local/share/pipx/fmt/bin/python -> ~/py/bin/python3", "py/bin/python3", "py/lib/x", ".local/bin/one -> ~/notes/one", "notes/one",
				".local/bin/diary -> ~/notes/diary.txt", "notes/diary.txt", ".local/bin/all -> ~/notes", ".local/lib/python3/x",
				".local/bin/key -> ~/notes/key", "notes/key: executable by mistake"},
			shown:  list{".local/share/pipx/fmt/lib", "py/lib/x", "notes/one", ".local/lib/python3"},
			unseen: list{".local/share/mail", "notes/diary.txt", "notes/key"},
		},
		{
			name: "rustup", files: list{".cargo/bin/cargo", ".cargo/credentials.toml", "r/toolchains/x", "r/settings.toml"}, env: list{"PATH=~/.cargo/bin", "RUSTUP_HOME=~/r"},
			shown: list{".cargo/bin/cargo", "r/toolchains/x", "r/settings.toml"}, unseen: list{".cargo/credentials.toml", ".cargo/registry"},
		},
		{
			name: "java", files: list{"jdk/bin/java", "jdk/lib/jvm.cfg", ".sdkman/candidates/maven/3/bin/mvn"}, env: list{"JAVA_HOME=~/jdk"},
			shown: list{"jdk/conf", ".sdkman/candidates/maven"}, unseen: list{".m2", ".sdkman/var"},
		},
		{
			name: "conda", files: list{"mc/condabin/conda", "mc/conda-meta/x", "mc/.condarc"}, env: list{"PATH=~/mc/condabin"},
			shown: list{"mc/envs/a", "mc/ssl"}, unseen: list{"mc/.condarc"},
		},
		{
			name: "homebrew", files: list{"brew/bin/jq -> ../Cellar/jq/1/bin/jq", "brew/Cellar/jq/1/bin/jq", "brew/opt/x", "brew/var/db"}, env: list{"PATH=~/brew/bin"},
			shown: list{"brew/Cellar/oniguruma", "brew/opt/x"}, unseen: list{"brew/var/db", "brew/etc/npmrc"},
		},
		{
			name: "asdf and mise", files: list{".asdf/installs/x", ".tool-versions", ".local/share/mise/installs/x", ".config/mise/config.toml"},
			shown: list{".asdf/installs/x", ".tool-versions", ".local/share/mise/installs/x"}, unseen: list{".config/mise/config.toml"},
		},
		{
			name: "broad PATH entries", files: list{"bin/x", "lib/x", ".local/share/x", "state/bin/x"}, env: list{"PATH=.::/:~:~/..:/tmp:lib:~/.local/share:~/state/bin:~/bin", "JAVA_HOME=~"},
			shown: list{"bin/x"}, unseen: list{"file", "../file", "lib/x", ".local/share/x", "state/bin/x"},
		},
		{
			name: "links that a sandbox could have written",
			files: list{"secret/bin/x", "secret/lib/x", "app/bin -> ~/secret/bin", "app/.venv/pyvenv.cfg", "app/.venv/bin/python -> ~/secret/bin/x", "app/run: #!~/secret/bin/x",
				"bin/via -> ~/app/.venv/bin/python", "other/.bin -> ~/secret", "third/bin/x", "third/lib -> ~/secret/lib", ".pyenv/versions/3/bin/python"},
			env: list{"PATH=~/app/bin:~/app/.venv/bin:~/bin:~/other/.bin:~/third/bin", "VIRTUAL_ENV=~/app/.venv"}, programs: list{"./run", "python"},
			shown: list{".pyenv/versions/3/bin/python"}, unseen: list{"secret/bin/x", "secret/lib/x"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			req := lay(t, c.files, c.env...)
			req.Programs = c.programs
			p := resolve(t, req, Survey(req))
			for _, path := range slices.Concat(c.shown, c.unseen) {
				access, rule := p.Access(filepath.Join(req.Dirs.Home, path))
				if access == policy.Writable || access.Real() != slices.Contains(c.shown, path) {
					t.Errorf("%s has access %d by %+v", path, access, rule)
				}
			}
		})
	}
}

func TestCredentialsStayHiddenInsideAWiderGrant(t *testing.T) {
	req := lay(t, nil)
	wide := policy.Layer{Origin: policy.User}
	wide.Add(policy.Read, "test", req.Dirs.Home)
	for _, file := range []string{".npmrc", ".cargo/credentials.toml", ".m2/settings.xml", ".gradle/gradle.properties", ".pypirc"} {
		path := filepath.Join(req.Dirs.Home, file)
		granted, _ := resolve(t, req, Survey(req), wide).Access(path)
		usual, _ := resolve(t, req, Survey(req)).Access(path)
		if granted != policy.Hidden || usual != policy.Private {
			t.Errorf("%s has access %d inside a grant and %d without", file, granted, usual)
		}
	}
}

func TestCachesAndInstallsLandInThePrivateHome(t *testing.T) {
	req := lay(t, []string{"go/bin/x", "jdk/bin/java"}, "PATH=~/go/bin", "GOPATH=/data/go", "CARGO_HOME=/data/cargo", "JAVA_HOME=~/jdk", "NPM_TOKEN=x")
	got := strings.ReplaceAll(strings.Join(resolve(t, req, Survey(req)).Environ(req.Env), " "), req.Dirs.Home, "~")
	if want := "GOBIN=~/.installed/bin JAVA_HOME=~/jdk PATH=~/go/bin:~/.installed/bin"; got != want {
		t.Errorf("got %s; want %s", got, want)
	}
}

func TestWindowsDrivesAreLeftOutUnderWSL(t *testing.T) {
	got := searchPath(dirs.Environ{"WSL_DISTRO_NAME=Debian", "PATH=/mnt/c/Windows:/mnt/tools/bin"})
	if !slices.Equal(got, []string{"/mnt/tools/bin"}) {
		t.Errorf("got %q", got)
	}
}

// BenchmarkSurvey examines the toolchains of the machine that it runs on.
func BenchmarkSurvey(b *testing.B) {
	d, err := dirs.Current()
	if err != nil {
		b.Fatal(err)
	}
	req := Request{Dirs: d, Env: os.Environ(), Programs: []string{"sh"}, Roots: []string{b.TempDir()}}
	for b.Loop() {
		Survey(req)
	}
}
