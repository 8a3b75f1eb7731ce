//go:build !unix

package gitdir

// sameOwner cannot tell here, so nothing above the workspace is granted.
func sameOwner(_, _ string) bool { return false }
