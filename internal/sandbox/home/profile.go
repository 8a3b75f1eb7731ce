package home

import (
	"os"
	"path/filepath"
)

const profile = `# /etc/profile resets PATH, and your own profile is outside the sandbox.
[ -z "$USHER_PATH" ] || PATH=$USHER_PATH:$PATH
`

// KeepPathAtLogin gives a private home a profile, unless it has one. Agents run
// their commands in login shells, which would lose the user's tools and usher.
func KeepPathAtLogin(dir string) {
	// O_EXCL follows no link that a sandbox has left there.
	if f, err := os.OpenFile(filepath.Join(dir, ".profile"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
		_, _ = f.WriteString(profile) // the briefing has usher's whole path too
		f.Close()
	}
}
