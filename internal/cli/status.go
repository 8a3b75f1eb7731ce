package cli

import (
	"fmt"
	"strconv"
)

const (
	statusFailed  = 1
	statusUsage   = 2
	statusRefused = 125
)

// passesStatus annotates a command that exits with another program's status,
// and so reports all failures of its own as statusRefused.
const passesStatus = "passes-status"

// An exitStatus ends usher with that status and no further message.
type exitStatus int

func (s exitStatus) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// A usageError is a mistake in the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
