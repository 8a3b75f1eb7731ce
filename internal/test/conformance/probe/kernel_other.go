//go:build unix && !linux

package main

import "fmt"

func kernelAction(action string, _ []string) error { return fmt.Errorf("unknown action %s", action) }
