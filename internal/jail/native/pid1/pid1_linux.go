// Package pid1 runs in the native jail's first process. It builds the root from
// a plan, and keeps a view of the machine's files from which to mount later grants.
package pid1

import (
	"errors"
	"os"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/native/first"
	"github.com/usher/usher/internal/jail/supervisor"
)

func init() {
	first.Helper.Handle(func(args []string) int {
		first.Prefault(400 << 10)
		if os.Getpid() == 1 && !first.AwaitIDs() {
			return 1
		}
		return supervisor.Main(supervisor.Config{Self: jail.SelfPath, Restrict: true, Confiner: func() (supervisor.Confiner, error) {
			if len(args) != 1 || os.Getpid() != 1 {
				return nil, errors.New("this helper is not for direct use")
			}
			return newConfiner(args[0])
		}})
	})
}
