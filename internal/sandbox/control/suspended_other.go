//go:build !linux

package control

import "net"

// suspended cannot tell here, so the request times out.
func suspended(*net.UnixConn) bool { return false }
