package resolve

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/survey"
)

// gpg needs a directory of its own even to check a signature. The usual one is
// hidden, which the private home shows as read-only.
const (
	usualKeyring   = "~/.gnupg"
	privateKeyring = ".gnupg-sandbox"
)

// declareKeyring gives gpg an empty keyring, unless the user's own is granted.
func (d *Declaration) declareKeyring(privateHome string) {
	own := d.Dirs.Expand(usualKeyring)
	if !d.Confined() || !survey.Exists(own) || d.grants(own) {
		return
	}
	if privateHome != "" {
		_ = os.Mkdir(filepath.Join(privateHome, privateKeyring), 0o700) // or gpg says that it is missing
	}
	rule := policy.EnvRule("GNUPGHOME="+filepath.Join(d.Dirs.Home, privateKeyring), "toolchain")
	d.layers = slices.Insert(d.layers, 1, policy.Layer{Origin: policy.Builtin, Rules: []policy.Rule{rule}}) // before a value of the user's
}
