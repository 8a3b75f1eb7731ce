//go:build unix

// Command usher confines coding agents under one policy.
package main

import (
	"os"

	"github.com/usher/usher/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
