package toolchain

// A manager keeps toolchains under one directory, beside caches, logs and
// credentials. Only the named parts are shown, so whatever else it writes at
// its usual place lands in the private home.
type manager struct {
	name     string
	variable string   // moves the directory
	dir      string   // the usual place, under the home
	parts    []string // a pattern stands for each entry that fits it, but those in caches
	partial  bool     // the directory is a prefix too, with more to show
	caches   []string
	expects  []string // directories that it would make, were it in the private home
	files    []string // under the home: which version is the default
	env      []string // variables that choose a version
}

// pyenv and its kin are shown without their hook directory, whose job is to
// rewrite the shims after an install.
var shimParts = []string{"bin", "libexec", "plugins", "shims", "version", "versions"}

var managers = []manager{
	{name: "rustup", variable: "RUSTUP_HOME", dir: ".rustup", parts: []string{"toolchains", "settings.toml"}, expects: []string{"update-hashes", "downloads", "tmp"}, env: []string{"RUSTUP_TOOLCHAIN"}},
	{name: "nvm", variable: "NVM_DIR", dir: ".nvm", parts: []string{"versions", "alias", "nvm.sh", "nvm-exec"}},
	{name: "fnm", variable: "FNM_DIR", dir: ".local/share/fnm", parts: fnmParts, env: fnmVariables},
	{name: "fnm", dir: ".fnm", parts: fnmParts, env: fnmVariables},
	{name: "n", variable: "N_PREFIX", dir: "n", parts: []string{"n/versions"}, partial: true},
	{name: "corepack", variable: "COREPACK_HOME", dir: ".cache/node/corepack", parts: []string{"v1/*/*", "lastKnownGood.json"}},
	{name: "proto", variable: "PROTO_HOME", dir: ".proto", parts: []string{"bin", "plugins", "shims", "tools"}},
	{name: "volta", variable: "VOLTA_HOME", dir: ".volta", parts: []string{"bin", "tools", "layout.v3", "layout.v4"}},
	{name: "pnpm", variable: "PNPM_HOME", dir: ".local/share/pnpm", parts: []string{"*"}, caches: []string{"store"}},
	{name: "pyenv", variable: "PYENV_ROOT", dir: ".pyenv", parts: shimParts, env: []string{"PYENV_VERSION"}},
	{name: "uv", variable: "UV_PYTHON_INSTALL_DIR", dir: ".local/share/uv/python", parts: []string{"*"}, caches: []string{".lock", ".temp", ".cache", ".gitignore"}},
	{name: "rbenv", variable: "RBENV_ROOT", dir: ".rbenv", parts: shimParts, env: []string{"RBENV_VERSION"}},
	{name: "nodenv", variable: "NODENV_ROOT", dir: ".nodenv", parts: shimParts, env: []string{"NODENV_VERSION"}},
	{name: "goenv", variable: "GOENV_ROOT", dir: ".goenv", parts: shimParts, env: []string{"GOENV_VERSION"}},
	{name: "jenv", variable: "JENV_ROOT", dir: ".jenv", parts: shimParts, env: []string{"JENV_VERSION"}},
	{name: "tfenv", variable: "TFENV_ROOT", dir: ".tfenv", parts: []string{"bin", "lib", "libexec", "version", "versions"}, env: []string{"TFENV_TERRAFORM_VERSION"}},
	{name: "rvm", variable: "rvm_path", dir: ".rvm", parts: []string{"bin", "environments", "gems", "rubies", "scripts", "wrappers"}},
	{name: "chruby", dir: ".rubies", parts: []string{"*"}},
	{name: "ghcup", dir: ".ghcup", parts: []string{"bin", "ghc", "hls", "share"}},
	{name: "elan", variable: "ELAN_HOME", dir: ".elan", parts: []string{"bin", "settings.toml", "toolchains"}},
	{name: "sdkman", variable: "SDKMAN_DIR", dir: ".sdkman", parts: []string{"bin", "candidates", "contrib", "etc", "libexec", "src"}},
	{name: "asdf", variable: "ASDF_DATA_DIR", dir: ".asdf", parts: []string{"bin", "lib", "installs", "plugins", "shims"}, files: []string{".tool-versions"}, env: []string{"ASDF_DIR"}},
	{name: "mise", variable: "MISE_DATA_DIR", dir: ".local/share/mise", parts: []string{"installs", "plugins", "shims"}, files: []string{".tool-versions"}, env: []string{"MISE_ENV"}},
	// Browsers for tests. Playwright keeps profiles, with their cookies, beside them.
	{name: "playwright", variable: "PLAYWRIGHT_BROWSERS_PATH", dir: cacheDir + "/ms-playwright", parts: []string{"chromium*-[0-9]*", "firefox*-[0-9]*", "webkit*-[0-9]*", "ffmpeg-[0-9]*"}},
	{name: "puppeteer", variable: "PUPPETEER_CACHE_DIR", dir: ".cache/puppeteer", parts: []string{"*/*"}},
	{name: "cypress", variable: "CYPRESS_CACHE_FOLDER", dir: cacheDir + "/Cypress", parts: []string{"[0-9]*"}},
}

var (
	fnmParts     = []string{"node-versions", "aliases"}
	fnmVariables = []string{"FNM_ARCH", "FNM_COREPACK_ENABLED", "FNM_LOGLEVEL", "FNM_RESOLVE_ENGINES", "FNM_VERSION_FILE_STRATEGY"}
)

// A layout is an install tree that its programs need whole. It is recognised
// by a path in it.
type layout struct {
	name    string
	marker  string
	secrets []string
}

var layouts = []layout{
	{name: "go", marker: "src/runtime/runtime2.go"},
	{name: "venv", marker: "pyvenv.cfg", secrets: []string{"pip.conf"}},
	{name: "conda", marker: "conda-meta", secrets: []string{".condarc", "condarc", "pip.conf", "etc/npmrc"}},
	{name: "java", marker: "lib/jvm.cfg"},
	{name: "java", marker: "jre/lib/rt.jar"},
	{name: "gem", marker: "specifications"},
	{name: "maven", marker: "bin/m2.conf"},
}

// Any other directory with a bin in it is taken for a Unix prefix, of which
// programs need these parts. Its etc, var and loose files are left out.
var (
	binNames    = []string{"bin", "sbin", "condabin"}
	prefixParts = []string{"bin", "lib", "lib64", "libexec", "include", "share"}
	brewParts   = []string{"Cellar", "Homebrew", "opt", "etc/ca-certificates", "etc/openssl@3"}
	// ~/.local/share is where applications keep the user's data.
	localParts = []string{"lib", "libexec", "include"}
)

// systemDirs are shown by the default policy, and need no rule from here.
var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/opt", "/nix/store"}

// treeVariables name an install tree. Those that name a cache, such as GOPATH,
// CARGO_HOME or GRADLE_USER_HOME, stay outside, so that each tool falls back
// to its place in the private home.
var treeVariables = []string{"GOROOT", "JAVA_HOME", "MAVEN_HOME", "M2_HOME", "GRADLE_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"}

// buildVariables choose what is built, and hold no secret.
var buildVariables = []string{"GOFLAGS", "GOTOOLCHAIN", "CGO_ENABLED", "CC", "CXX", "RUSTFLAGS"}

// certificateVariables name a file or directory of trusted authorities.
var certificateVariables = []string{
	"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
	"NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CARGO_HTTP_CAINFO",
}

// installRoot is the prefix, in the private home, for programs installed inside.
const installRoot = ".installed"

// installers put programs in a directory under the home that is often on PATH.
var installers = []struct{ usual, variable, below string }{
	{"go/bin", "GOBIN", "bin"},
	{".cargo/bin", "CARGO_INSTALL_ROOT", ""},
	{".local/bin", "UV_TOOL_BIN_DIR", "bin"},
	{".local/bin", "UV_PYTHON_BIN_DIR", "bin"},
	{".local/bin", "PIPX_BIN_DIR", "bin"},
}

// Credential files: under the home, and in the directory or at the file that a
// variable names.
var (
	homeSecrets = []string{
		".npmrc", ".yarnrc", ".yarnrc.yml", ".bunfig.toml", ".config/pnpm/rc",
		".pypirc", ".pip/pip.conf", ".config/pip/pip.conf", ".config/uv/uv.toml", ".config/pypoetry/auth.toml",
		".local/share/uv/credentials", ".condarc", ".cargo/credentials", ".cargo/credentials.toml",
		".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties", ".gem/credentials", ".config/go/env",
	}
	systemSecrets = []string{"/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/pip.conf"}
	movedSecrets  = []struct{ variable, file string }{
		{"CARGO_HOME", "credentials"}, {"CARGO_HOME", "credentials.toml"}, {"GRADLE_USER_HOME", "gradle.properties"},
		{"NPM_CONFIG_USERCONFIG", ""}, {"NPM_CONFIG_GLOBALCONFIG", ""}, {"PIP_CONFIG_FILE", ""},
	}
)
