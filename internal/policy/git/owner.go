package git

import (
	"os"
	"syscall"
)

// sameOwner reports whether path belongs to this user or to the owner of peer.
func sameOwner(path, peer string) bool {
	var a, b syscall.Stat_t
	if syscall.Lstat(path, &a) != nil || syscall.Stat(peer, &b) != nil {
		return false
	}
	return a.Uid == b.Uid || int(a.Uid) == os.Geteuid()
}
