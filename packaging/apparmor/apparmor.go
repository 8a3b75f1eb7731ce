// Package apparmor holds the profile that the Debian package installs and
// usher doctor prints.
package apparmor

import (
	_ "embed"
	"fmt"
	"strings"
	"unicode"
)

//go:embed usher
var profile string

// Profile returns the profile for usher's program at a real path.
func Profile(program string) (string, error) {
	if strings.ContainsAny(program, `"\*?[]{}^@,`) || strings.ContainsFunc(program, unicode.IsControl) {
		return "", fmt.Errorf("AppArmor would read the path %q as a pattern; install usher in /usr/local/bin", program)
	}
	return strings.Replace(profile, `"/usr/bin/usher"`, `"`+program+`"`, 1), nil
}
