//go:build linux && !amd64

package gate

// No call has the first number. The second is renameat on arm64, and is left
// unused on riscv64.
const sysOpen, sysRenameat = 0xffff, 38

func addOldHandlers(map[uint32]Handler, bool) {}
