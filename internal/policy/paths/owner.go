package paths

import (
	"io/fs"
	"os"
	"syscall"
)

// owned reports whether a sandbox could change the file's permissions.
func owned(info fs.FileInfo) bool {
	return info != nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// rootIsShutOut reports whether we can write a file only by root's privileges.
func rootIsShutOut(info fs.FileInfo) bool {
	ourGroup := int(info.Sys().(*syscall.Stat_t).Gid) == os.Getegid()
	return os.Geteuid() == 0 && !owned(info) && info.Mode()&0o002 == 0 && (!ourGroup || info.Mode()&0o020 == 0)
}
