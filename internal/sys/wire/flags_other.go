//go:build unix && !linux

package wire

// Received descriptors have to be marked afterwards here.
const closeOnExec = 0
