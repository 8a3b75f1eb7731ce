package toolchain

const cacheDir = "Library/Caches"
