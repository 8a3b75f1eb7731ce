//go:build !linux

package control

import "net"

// isConfined is left to the profile, which lets no command connect there.
func isConfined(*net.UnixConn) bool { return false }
