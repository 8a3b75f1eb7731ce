//go:build linux && !amd64

package gate

// No call has the first two numbers. The third is renameat on arm64, and is left
// unused on riscv64.
const sysOpen, sysAccess, sysRenameat = 0xffff, 0xfffe, 38

func addOldHandlers(map[uint32]Handler, bool) {}
