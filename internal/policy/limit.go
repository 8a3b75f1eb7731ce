package policy

import (
	"fmt"
	"strconv"
	"strings"
)

// A Resource is something that a Limit rule bounds for a whole sandbox.
type Resource string

// The resources that can be limited.
const (
	Processes Resource = "processes" // threads count too
	Memory    Resource = "memory"    // in bytes
)

// LimitRule returns the rule that bounds a resource. The amount is a whole
// number; for memory it may end in K, M or G (powers of 1024).
func LimitRule(resource Resource, amount, source string) (Rule, error) {
	r := Rule{Kind: Limit, Target: string(resource) + "=" + amount, Source: source}
	_, _, err := parseLimit(r.Target)
	return r, err
}

func parseLimit(target string) (Resource, int64, error) {
	name, amount, _ := strings.Cut(target, "=")
	digits, shift, example := amount, 0, "512"
	switch Resource(name) {
	case Memory:
		example = "512M or 4G"
		for i, unit := range []string{"K", "M", "G"} {
			for _, suffix := range []string{unit, unit + "B", unit + "IB"} {
				if rest, ok := strings.CutSuffix(strings.ToUpper(amount), suffix); ok {
					digits, shift = rest, 10*(i+1)
				}
			}
		}
	case Processes:
	default:
		return "", 0, fmt.Errorf("%q cannot be limited; only processes and memory can", name)
	}
	n, err := strconv.ParseInt(digits, 10, 63-shift)
	if err != nil || n <= 0 {
		return "", 0, fmt.Errorf("%q is not a limit on %s; write an amount such as %s", amount, name, example)
	}
	return Resource(name), n << shift, nil
}

// Limit returns what a valid Limit rule bounds, and to how much.
func (r Rule) Limit() (Resource, int64) {
	resource, amount, _ := parseLimit(r.Target)
	return resource, amount
}

// Limit returns the tightest bound on a resource, or 0 when there is none.
func (p *Policy) Limit(want Resource) int64 {
	var least int64
	for _, r := range p.Active(Limit) {
		if resource, n := r.Limit(); resource == want && (least == 0 || n < least) {
			least = n
		}
	}
	return least
}
