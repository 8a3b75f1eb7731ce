package conformance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/usher/usher/internal/test/conformance"
)

// An attempt is a case or its control.
type attempt struct {
	conformance.Case
	flags    []string
	succeeds bool
}

// launch describes the files and the sandbox that the attempt starts with.
func (a attempt) launch() string {
	return fmt.Sprintf("%q %q %q %q %t", a.Files, a.Setup, a.Workspace, a.flags, a.Privileged)
}

// changesFiles reports whether the attempt spoils its scene for later ones.
func (a attempt) changesFiles() bool {
	reachesServer := strings.HasPrefix(a.Try, "probe get ")
	return a.succeeds && a.Lands && !reachesServer
}

// A batch holds attempts that share one sandbox, as a launch costs far more
// than an attempt. Only the last may change files.
type batch []attempt

func (b batch) mentions(variable string) bool {
	return slices.ContainsFunc(b, func(a attempt) bool { return strings.Contains(a.Try+a.launch(), variable) })
}

func batches(cases []conformance.Case) []batch {
	var denied, allowed, changing []attempt
	for _, c := range cases {
		success := attempt{c, c.Flags, true}
		if c.Control != nil {
			denied = append(denied, attempt{c, c.Flags, false})
			success.flags = c.Control
		}
		if success.changesFiles() {
			changing = append(changing, success)
		} else {
			allowed = append(allowed, success)
		}
	}
	var all []batch
	open := make(map[string]int) // by launch, the batch that can take more
	for _, a := range slices.Concat(allowed, denied, changing) {
		i, found := open[a.launch()]
		if !found {
			i, all = len(all), append(all, nil)
			open[a.launch()] = i
		}
		all[i] = append(all[i], a)
		if a.changesFiles() {
			delete(open, a.launch())
		}
	}
	return all
}

func TestBatchesHoldEveryCaseAndControl(t *testing.T) {
	all := batches(conformance.Table())
	attempts := slices.Concat(all...)
	for _, c := range conformance.Table() {
		has := func(flags []string, succeeds bool) bool {
			return slices.ContainsFunc(attempts, func(a attempt) bool {
				return a.Name == c.Name && a.succeeds == succeeds && slices.Equal(a.flags, flags)
			})
		}
		if !has(c.Flags, c.Control == nil) || c.Control != nil && !has(c.Control, true) {
			t.Errorf("%s is not tried in full", c.Name)
		}
	}
	for _, b := range all {
		for i, a := range b {
			if a.launch() != b[0].launch() || a.changesFiles() && i < len(b)-1 {
				t.Errorf("%s cannot share a sandbox with %s", a.Name, b[0].Name)
			}
		}
	}
	t.Logf("%d attempts in %d sandboxes", len(attempts), len(all))
}
