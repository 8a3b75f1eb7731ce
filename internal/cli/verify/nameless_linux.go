package verify

import "golang.org/x/sys/unix"

// namelessFile makes a file in a directory without changing the directory.
const namelessFile = unix.O_TMPFILE
