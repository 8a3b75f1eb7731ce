//go:build !unix

// Command usher confines coding agents under one policy, which it cannot do here.
package main

import (
	"fmt"
	"os"
	"runtime"
)

func main() {
	fmt.Fprintf(os.Stderr, "usher: cannot confine anything on %s, so nothing was started; run it on Linux (WSL 2 will do) or macOS\n", runtime.GOOS)
	os.Exit(125)
}
