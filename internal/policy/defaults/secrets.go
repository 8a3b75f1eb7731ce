package defaults

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
)

// credentialStores are hidden in the private home too, so that a write to
// one fails and does not only seem to succeed.
var credentialStores = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", ".commonly",
	".config/gcloud", ".config/op", ".config/sops", ".local/share/keyrings", "Library/Keychains",
}

// credentialFiles are tools' own settings that often hold a secret. The
// private home may have its own by these names.
var credentialFiles = []string{
	".netrc", ".git-credentials", ".config/git/credentials", ".pgpass", ".my.cnf", ".vault-token",
	".docker/config.json", ".config/containers/auth.json", ".config/gh", ".config/glab-cli", ".config/rclone",
	".terraform.d/credentials.tfrc.json", ".cache/huggingface/token",
	".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".pi/agent/auth.json", ".deepcode/credentials.json",
	".gemini/oauth_creds.json", ".gemini/gemini-credentials.json", ".gemini/.env", ".local/share/opencode/auth.json",
	".mozilla", ".config/google-chrome", ".config/chromium", ".config/BraveSoftware",
	".bash_history", ".zsh_history",
}

// systemSecrets lie in directories that every sandbox can read.
var systemSecrets = []string{
	"/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/security/opasswd", "/etc/krb5.keytab",
	"/etc/ssh/ssh_host_rsa_key", "/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_dsa_key",
	"/etc/ssl/private", "/etc/pki/tls/private", "/etc/letsencrypt", "/etc/NetworkManager/system-connections",
	"/etc/kubernetes", "/etc/rancher", "/etc/docker/key.json", "/etc/mysql/debian.cnf",
	"/etc/apt/auth.conf", "/etc/apt/auth.conf.d", "/Library/Keychains",
}

func hideSecrets(layer *policy.Layer, d dirs.Dirs) {
	hide := func(r policy.Rule) {
		r.Kind = policy.Hide
		layer.Rules = append(layer.Rules, r)
	}
	for _, name := range credentialStores {
		hide(policy.Rule{Target: filepath.Join(d.Home, name), Source: "built-in: credentials"})
	}
	for _, name := range credentialFiles {
		hide(policy.Rule{Target: filepath.Join(d.Home, name), Source: "built-in: credentials", Latent: true})
	}
	for _, path := range append(rootOnly("/etc"), existing(systemSecrets)...) {
		hide(policy.Rule{Target: path, Source: "built-in: system secrets"})
	}
	// A socket can be used even on a read-only mount, and these run commands.
	hide(policy.Rule{Target: "/run", Source: "built-in: service sockets", Latent: true})
	for _, path := range []string{d.Config, d.State} {
		hide(policy.Rule{Target: path, Source: "built-in: usher's own files", Fixed: true, Latent: true})
	}
}

func existing(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		var st unix.Stat_t
		return unix.Lstat(path, &st) != nil
	})
}

// rootOnly lists the entries of dir that only root could read, if we are root.
func rootOnly(dir string) []string {
	if os.Geteuid() != 0 {
		return nil
	}
	f, err := os.Open(dir)
	if err != nil {
		return nil // a system without it has no such secrets
	}
	defer f.Close()
	names, _ := f.Readdirnames(-1)
	var paths []string
	var st unix.Stat_t // package os would allocate one for each of some hundred
	for _, name := range names {
		if unix.Fstatat(int(f.Fd()), name, &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&0o004 == 0 && !strings.HasSuffix(name, ".lock") {
			paths = append(paths, dir+"/"+name)
		}
	}
	slices.Sort(paths)
	return paths
}

// CredentialPaths lists the known places that hold credentials.
func CredentialPaths(d dirs.Dirs) []string {
	paths := slices.Clone(systemSecrets)
	for _, name := range slices.Concat(credentialStores, credentialFiles) {
		paths = append(paths, filepath.Join(d.Home, name))
	}
	return paths
}
