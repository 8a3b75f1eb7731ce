package gitdir

import (
	"fmt"
	"path/filepath"

	"github.com/usher/usher/internal/policy"
)

// Hint explains a write that git gave up. Git writes FILE.lock and renames it
// over FILE, and deletes it only when that fails; so pass the path of a file
// whose lock was deleted. The result is "" unless this package protects it.
func Hint(p *policy.Policy, file string) string {
	_, rule := p.Access(file)
	if rule == nil || rule.Kind != policy.Protect || rule.Source != source || filepath.Base(file) == "commondir" {
		return ""
	}
	return fmt.Sprintf("git could not change %s: it is read-only here, because it can name programs that git would run outside. "+
		"Run that git command outside, or use `git -c` or `git config --global` inside", file)
}
