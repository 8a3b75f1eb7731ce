package settings

import "testing"

func TestADanglingLinkDoesNotSaveItsTarget(t *testing.T) {
	forEachScope(t, func(w *world, s Scope) {
		w.link("project/build", "later")
		w.grant(s, "project/build")
		w.mkdir("later")
		w.expect("write P/build pinned")
	})
}
