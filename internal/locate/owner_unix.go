//go:build unix

package locate

import (
	"io/fs"
	"os"
	"syscall"
)

// owned reports whether a sandbox could change the file's permissions.
func owned(info fs.FileInfo) bool {
	return info != nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
