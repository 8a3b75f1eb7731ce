package defaults

import (
	"slices"
	"testing"

	"github.com/usher/usher/internal/policy"
)

func TestXcodeFindsItsLicenceButNotTheUsersCachesOrKeychains(t *testing.T) {
	for path, want := range map[string]bool{
		"/Library/Preferences/com.apple.dt.Xcode.plist": true,
		"/Library/Keychains/System.keychain":            false,
		"/var/folders/ab/cd/T/xcrun_db":                 false,
	} {
		if got := slices.ContainsFunc(systemDirs("darwin"), func(dir string) bool { return policy.Within(path, dir) }); got != want {
			t.Errorf("%s is readable: %v, want %v", path, got, want)
		}
	}
}
