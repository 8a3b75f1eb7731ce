// Package e2e holds tests that use the real binary as a developer would: with
// git, with toolchains, and with paths and servers as they are in life.
package e2e
