package settings

import "github.com/usher/usher/internal/policy"

// Checkpoints bounds each workspace's checkpoints. A zero field means the default.
type Checkpoints struct {
	Bytes int64
	Days  int
}

func (f *file) checkpointSize(n *node) {
	const least = 1 << 20
	r, _ := policy.LimitRule(policy.Memory, n.Text, "") // a size is written as for memory
	if _, f.checkpoints.Bytes = r.Limit(); f.checkpoints.Bytes < least {
		f.mistake(n, "%.80q is not a size of at least 1M; write one such as 500M or 20G", n.Text)
	}
}

func (f *file) checkpointDays(n *node) {
	const most = 36500
	days, whole := wholeNumber(n)
	if f.checkpoints.Days = days; !whole || days < 1 || days > most {
		f.mistake(n, "the days must be a whole number from 1 to %d, without quotes", most)
	}
}
