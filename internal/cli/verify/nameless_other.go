//go:build !linux

package verify

const namelessFile = 0
