package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

// A contender does the work once and says how long it took.
type contender func() (time.Duration, error)

func timed(do func() error) contender {
	return func() (time.Duration, error) {
		began := time.Now()
		err := do()
		return time.Since(began), err
	}
}

// spawn is the contender that runs /bin/true behind a prefix.
func (w *world) spawn(p prefix) contender {
	return timed(func() error {
		_, err := w.output(p.with("/bin/true")...)
		return err
	})
}

// Samples are one contender's times, shortest first.
type samples []time.Duration

func (s samples) percentile(p int) time.Duration { return s[(len(s)*p+99)/100-1] }

func (s samples) median() time.Duration { return s.percentile(50) }

// race runs the contenders in turn, so that drift hits all alike, and in a new
// order each round, so that none always follows another. One more round comes
// first, to warm the caches, and is not counted.
func race(rounds int, contenders ...contender) ([]samples, error) {
	all := make([]samples, len(contenders))
	for round := range rounds + 1 {
		for _, i := range rand.Perm(len(contenders)) {
			spent, err := contenders[i]()
			if err != nil {
				return nil, err
			}
			if round > 0 {
				all[i] = append(all[i], spent)
			}
		}
	}
	for _, s := range all {
		slices.Sort(s)
	}
	return all, nil
}
