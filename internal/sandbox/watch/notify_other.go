//go:build !linux

package watch

import "os"

// There is no notifier here, so the watcher only polls.
type notifier struct{ file *os.File }

func newNotifier(func(path string, deleted bool)) *notifier { return nil }

func (*notifier) add(string) {}

func (*notifier) complete() bool { return false }

func (*notifier) close() {}
