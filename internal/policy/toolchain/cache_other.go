//go:build !darwin

package toolchain

const cacheDir = ".cache"
