//go:build !linux

package agents

import "testing"

// Isolate skips the test: only Linux can take its network away.
func Isolate(t *testing.T) bool {
	t.Skip("the real agents are tested in a Linux network namespace")
	return false
}

// IsolateWithEtc skips the test too.
func IsolateWithEtc(t *testing.T) string {
	Isolate(t)
	return ""
}
