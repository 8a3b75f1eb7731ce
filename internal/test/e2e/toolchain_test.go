//go:build linux

package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/kit"
	"github.com/usher/usher/internal/test/kit/agents"
)

// asSelf returns a world with the toolchains of whoever runs the tests, which
// another user may be unable to read.
func asSelf(t *testing.T, program string) world {
	t.Parallel()
	installed(t, program)
	w := newWorld(t, kit.Self())
	w.Vars = []string{"PATH=" + os.Getenv("PATH"), "RUSTUP_HOME=" + cmp.Or(os.Getenv("RUSTUP_HOME"), os.Getenv("HOME")+"/.rustup")}
	return w
}

// withPinnedTools returns a world in which node, pnpm and uv are on PATH.
func withPinnedTools(t *testing.T, program string) world {
	t.Parallel()
	agents.Tool(t, program)
	w := newWorld(t, kit.Self())
	w.Vars = []string{agents.Path()}
	return w
}

// pack returns a zip or a gzipped tar of the given names and contents.
func pack(t *testing.T, format string, pairs ...string) string {
	var out bytes.Buffer
	zipped, gzipped := zip.NewWriter(&out), gzip.NewWriter(&out)
	tarred := tar.NewWriter(gzipped)
	for i := 0; i < len(pairs); i += 2 {
		name, data := pairs[i], []byte(pairs[i+1])
		var dst io.Writer = tarred
		var err error
		if format == "zip" {
			dst, err = zipped.Create(name)
		} else {
			err = tarred.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(data))})
		}
		must(t, err)
		_, err = dst.Write(data)
		must(t, err)
	}
	if format == "zip" {
		must(t, zipped.Close())
	} else {
		must(t, errors.Join(tarred.Close(), gzipped.Close()))
	}
	return out.String()
}

// borrowGoCache returns flags that spare compiling the runtime from nothing.
func borrowGoCache(t *testing.T) []string {
	out, err := exec.Command("go", "env", "GOCACHE").Output()
	must(t, err)
	cache := strings.TrimSpace(string(out))
	return []string{"--add-dir", cache, "--env", "GOCACHE=" + cache}
}

func TestGoBuildsTestsAndInstallsWithPrivateCaches(t *testing.T) {
	w := asSelf(t, "go")
	const module = "module dep.example/dep\n"
	host := serve(t, "127.0.0.1", pages{
		"/dep.example/dep/@v/v1.0.0.mod": module,
		"/dep.example/dep/@v/v1.0.0.zip": pack(t, "zip", "dep.example/dep@v1.0.0/go.mod", module, "dep.example/dep@v1.0.0/dep.go", "package dep\nconst N = 42"),
	})
	w.Write(w.Home+"/.config/go/telemetry/mode", "off")
	w.Write(w.Home+"/.config/go/env", "GOSUMDB=off\nGOPROXY=http://"+host)
	w.Vars = append(w.Vars, "PATH="+w.Mkdir(w.Home, "go/bin")+":"+os.Getenv("PATH"), "GOPATH="+w.Home+"/go")
	w.Vars = append(w.Vars, "CGO_ENABLED=0")
	w.Write("go.mod", "module answer\ngo 1.22\nrequire dep.example/dep v1.0.0\n")
	w.Write("main.go", "package main\nimport \"dep.example/dep\"\nfunc main() { println(dep.N) }")
	w.Write("main_test.go", "package main\nimport \"testing\"\nfunc TestMain(m *testing.M) { main() }")
	w.inside("go mod tidy", "--allow-registry", "go")
	w.contains(w.inside(`go list -export -f '{{.Export}}' dep.example/dep`), w.Home+"/.cache/go-build/")
	borrow := borrowGoCache(t)
	w.equal(w.inside("go install; answer 2>&1", borrow...), "42")
	w.contains(w.inside("go test -vet=off", borrow...), "ok")
	if w.Exists(w.Home, "go/pkg") || w.Exists(w.Home, "go/bin/answer") || w.Exists(w.Home, ".cache/go-build") {
		t.Error("the real home was written")
	}
}

func (w world) nodeProject(t *testing.T) {
	host := serve(t, remote, pages{
		"/dep":     `{"name":"dep","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"dep","version":"1.0.0","dist":{"tarball":"http://{{host}}/dep.tgz"}}}}`,
		"/dep.tgz": pack(t, "tar", "package/package.json", `{"name":"dep","version":"1.0.0"}`, "package/index.js", "exports.n = 42"),
	})
	w.Write(w.Home+"/.npmrc", "registry=http://"+host+"/\n//"+host+"/:_authToken=SECRET\n")
	w.Write("package.json", `{"name":"app","version":"1.0.0","dependencies":{"dep":"1.0.0"},"scripts":{"test":"node -p 'require(\"dep\").n'"}}`)
}

func TestNodeFromNvmInstallsAndTests(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		npm, err := filepath.EvalSymlinks(agents.Tool(t, "npm"))
		must(t, err)
		prefix := w.Mkdir(w.Home, ".nvm/versions/node/v24")
		must(t, os.CopyFS(prefix+"/lib/node_modules/npm", os.DirFS(filepath.Dir(filepath.Dir(npm)))))
		w.Symlink("../lib/node_modules/npm/bin/npm-cli.js", prefix+"/bin/npm")
		w.Symlink(agents.Tool(t, "node"), prefix+"/bin/node")
		if w.Finish(w.Program("sh", "-c", prefix+"/bin/node --version")).Code != 0 {
			kit.Unavailable(t, "this user cannot read the pinned tools")
		}
		w.Write(prefix+"/etc/npmrc", "//other.example/:_authToken=SECRET")
		w.Vars = []string{"PATH=" + prefix + "/bin:/usr/bin:/bin"}
		w.nodeProject(t)
		w.contains(w.inside("npm install --no-audit; npm test; command -v npm", "--allow-registry", "npm"), "42", prefix)
		w.refused("grep -s SECRET ~/.npmrc " + prefix + "/etc/npmrc")
		w.refused("touch " + prefix + "/bin/new")
	})
}

func TestPnpmInstallsWithAPrivateStore(t *testing.T) {
	w := withPinnedTools(t, "pnpm")
	w.nodeProject(t)
	home := filepath.Dir(w.Mkdir(w.Home, ".local/share/pnpm/store"))
	w.Vars = []string{agents.Path() + ":" + home, "PNPM_HOME=" + home}
	w.contains(w.inside("pnpm install; pnpm test", "--allow-registry", "npm"), "42")
	w.equal(w.outside("ls -A "+home+"/store"), "")
}

func TestProgramInstalledByNpmUnderTheHomeFindsItsSiblings(t *testing.T) {
	w := withPinnedTools(t, "node")
	packages := w.Home + "/tools/node_modules"
	w.Write(packages+"/dep/index.js", "exports.n = 42")
	must(t, os.Chmod(w.Write(packages+"/cli/cli.js", "#!/usr/bin/env node\nconsole.log(require('dep').n)"), 0o755))
	w.equal(w.Must("run", "--", w.Symlink("../cli/cli.js", packages+"/.bin/cli")), "42\n")
}

func TestNodeFetchUsesTheProxy(t *testing.T) {
	w := withPinnedTools(t, "node")
	host := serve(t, remote, pages{"/": "hello"})
	fetch := `node -e 'fetch("http://` + host + `").then(async r => { console.log(await r.text()); process.exitCode = +!r.ok })'`
	w.equal(w.inside(fetch, "--allow-host", host), "hello")
	w.contains(w.refused(fetch), "allow-host "+remote)
}

func (w world) pythonIndex(t *testing.T) {
	const info, wheel = "dep-1.0.dist-info/", "/dep-1.0-py3-none-any.whl"
	host := serve(t, remote, pages{
		"/simple/dep/": `<!DOCTYPE html><a href="` + wheel + `">` + wheel[1:] + `</a>`,
		wheel: pack(t, "zip", "dep.py", "n = 42", info+"METADATA", "Metadata-Version: 2.1\nName: dep\nVersion: 1.0\n",
			info+"WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", info+"RECORD", ""),
	})
	w.Write(w.Home+"/.config/pip/pip.conf", "[global]\nindex-url = http://"+host+"/simple\n")
	w.Write("test_dep.py", "import dep, unittest\nclass T(unittest.TestCase):\n def test(self): print(dep.n)\n")
}

func TestPythonInstallsIntoAVenvAndTests(t *testing.T) {
	w := asSelf(t, "python3")
	w.pythonIndex(t)
	w.contains(w.inside("python3 -m venv .venv; .venv/bin/pip install dep; .venv/bin/python -m unittest", "--allow-registry", "pip"), "42")
	w.equal(w.inside(`.venv/bin/python -c 'import multiprocessing as m, os; os.openpty(); print(m.Manager().list([1]))'`), "[1]")
}

func TestUvInstallsAndTests(t *testing.T) {
	agents.Tool(t, "uv")
	w := asSelf(t, "python3")
	w.Vars = append(w.Vars, "PATH="+os.Getenv("PATH")+":"+filepath.Dir(agents.Tool(t, "uv")))
	w.pythonIndex(t)
	w.Write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['dep']\n")
	w.contains(w.inside("uv run python -m unittest", "--allow-registry", "pip"), "42")
}

func TestVenvMadeOutsideFromPyenvWorksInside(t *testing.T) {
	forEachUser(t, func(t *testing.T, w world) {
		installed(t, "/usr/bin/python3")
		root := w.Home + "/.pyenv"
		w.Write(root+"/version", "3.99")
		w.Write(root+"/shims/python3", "#!/bin/sh\nexec "+root+"/libexec/pyenv python3 \"$@\"")
		w.Write(root+"/libexec/pyenv", "#!/bin/sh\nname=$1; shift; exec "+root+"/versions/$(cat "+root+"/version)/bin/$name \"$@\"")
		w.Vars = []string{"PATH=" + root + "/shims:/usr/bin:/bin"}
		w.outside("chmod +x ~/.pyenv/*/*; install -D /usr/bin/python3 ~/.pyenv/versions/3.99/bin/python3; python3 -m venv --without-pip .venv")
		const which = ` -c 'import os, sys; print(os.path.realpath(sys.executable))'`
		w.equal(w.inside("python3"+which), root+"/versions/3.99/bin/python3")
		w.Vars = nil
		w.equal(w.inside(".venv/bin/python"+which), root+"/versions/3.99/bin/python3")
	})
}

func TestRustBuildsAndTestsFromAMirror(t *testing.T) {
	w := asSelf(t, "cargo")
	crate := pack(t, "tar", "dep-1.0.0/Cargo.toml", "[package]\nname = 'dep'\nversion = '1.0.0'", "dep-1.0.0/src/lib.rs", "pub const N: u8 = 42;")
	host := serve(t, remote, pages{
		"/config.json":           `{"dl":"http://{{host}}/dl"}`,
		"/3/d/dep":               fmt.Sprintf(`{"name":"dep","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, sha256.Sum256([]byte(crate))),
		"/dl/dep/1.0.0/download": crate,
	})
	w.Write(w.Home+"/.cargo/config.toml", "[source.crates-io]\nreplace-with = 'mirror'\n[source.mirror]\nregistry = 'sparse+http://"+host+"/'")
	w.Write("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2021'\n[dependencies]\ndep = '1'")
	w.Write("src/lib.rs", "#[test] fn answer() { assert_eq!(dep::N, 42) }")
	w.contains(w.inside("cargo test --lib", "--allow-registry", "cargo"), "1 passed")
	if w.Exists(w.Home, ".cargo/registry") {
		t.Error("the real home was written")
	}
}

func TestJavaBuildsAndUsesTheProxy(t *testing.T) {
	w := asSelf(t, "javac")
	host := serve(t, remote, pages{"/": "hello"})
	w.Write("Get.java", `class Get { public static void main(String[] args) throws Exception {
		new java.net.URI(args[0]).toURL().openStream().transferTo(System.out); } }`)
	get := "java -Dhttp.nonProxyHosts= Get http://" + host // the JVM exempts all of 127/8
	w.equal(w.inside("javac Get.java; "+get, "--allow-host", host), "hello")
	w.contains(w.refused(get), "403", "allow-host "+remote)
}
