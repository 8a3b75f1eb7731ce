package bwrap

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

// Program returns the real path of the first bubblewrap on PATH that is the
// system's own. It runs unconfined, and any other may be a sandbox's work.
func (b Backend) Program() (string, error) {
	cause := "bubblewrap is not on PATH"
	for _, dir := range filepath.SplitList(b.Env.Get("PATH")) {
		program, err := filepath.EvalSymlinks(filepath.Join(dir, "bwrap"))
		if err != nil || !filepath.IsAbs(dir) {
			continue
		}
		if isSystemProgram(program) {
			return program, nil
		}
		cause = program + " was passed over, as it is not in a system directory that only root can change"
	}
	return "", &jail.UnavailableError{Cause: cause, Fix: "install bubblewrap with the system's package manager (sudo apt install bubblewrap)"}
}

func isSystemProgram(program string) bool {
	system := []string{"/usr", "/bin", "/nix/store", "/gnu/store"}
	if !strings.HasPrefix(filepath.Base(program), "bwrap") || !slices.ContainsFunc(system, func(dir string) bool { return policy.Within(program, dir) }) {
		return false
	}
	return !slices.ContainsFunc(policy.Lineage(program), func(at string) bool {
		info, err := os.Stat(at)
		return err != nil || info.Mode()&0o002 != 0 || !isRoot() && unix.Access(at, unix.W_OK) == nil
	})
}
