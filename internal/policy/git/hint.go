package git

import (
	"github.com/usher/usher/internal/policy"
)

// Hint explains a write that git gave up. Git writes FILE.lock and renames it
// over FILE, and deletes it only when that fails; so pass the path of a file
// whose lock was deleted. The result is "" unless this package protects it.
func Hint(p *policy.Policy, file string) string {
	_, rule := p.Access(file)
	if rule == nil || rule.Kind != policy.Protect || rule.Source != source {
		return ""
	}
	return "it is read-only because it can name programs that git would run outside; " +
		"run that git command outside, or use `git -c` or `git config --global` inside"
}
