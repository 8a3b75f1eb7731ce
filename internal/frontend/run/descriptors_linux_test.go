package run_test

import "testing"

func TestATerminalIsRelayedWithManyFilesOpen(t *testing.T) {
	s, _ := newScreen(t)
	s.do(`(ulimit -n 2048; for n in {3..254} {256..1100}; do eval "exec $n</dev/null"; done; exec 255</dev/null; $U run -- echo in$((1+1))); echo status $?`+"\n", "in2", "status 0")
	s.do("exit\n")
}
