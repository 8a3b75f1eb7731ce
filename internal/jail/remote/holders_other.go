//go:build unix && !linux

package remote

import "github.com/usher/usher/internal/jail"

func holders(int, string) []jail.Holder { return nil }
