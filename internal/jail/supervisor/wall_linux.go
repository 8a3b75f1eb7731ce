package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/jail/gate"
	"github.com/usher/usher/internal/sys/reexec"
)

// WallHelper is the supervisor of a jail that has no namespaces. Its argument is usher's path.
const WallHelper reexec.Helper = "landlock"

// The gate cannot run a program for its caller, so Landlock decides that. Its
// rules can never be widened, so each command starts under rules of its own.
const programsHelper reexec.Helper = "programs"

func init() {
	programsHelper.Handle(runWithPrograms)
	WallHelper.Handle(func(args []string) int {
		w := &walled{self: slices.Concat(args, []string{""})[0]}
		return Main(Config{Self: w.self, Restrict: true, Confiner: func() (Confiner, error) {
			return w, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
		}})
	})
}

type walled struct {
	NoConfiner
	self     string
	programs atomic.Pointer[[]string]
}

// Apply implements Confiner.
func (w *walled) Apply(plan jail.Plan) error {
	if plan.Names == nil || plan.Names.Wall == nil {
		return errors.New("the plan has no rules for the gate")
	}
	w.programs.Store(&plan.Names.Wall.Programs)
	return nil
}

// Wrap implements Confiner.
func (w *walled) Wrap(program string, argv []string) (string, []string) {
	return "/proc/self/exe", slices.Concat([]string{"usher", programsHelper.Arg()}, *w.programs.Load(), []string{"--", program}, argv)
}

func runWithPrograms(args []string) int {
	end := slices.Index(args, "--")
	if end < 0 || len(args) < end+3 {
		fmt.Fprintln(os.Stderr, "usher: this helper is not for direct use")
		return 1
	}
	rules := gate.Ruleset{Files: unix.LANDLOCK_ACCESS_FS_EXECUTE}
	for _, at := range args[:end] {
		rules.Grants = append(rules.Grants, gate.Grant{Path: at, Access: rules.Files})
	}
	program, argv := args[end+1], args[end+2:]
	err := rules.Restrict() // initialisation keeps us on one thread
	if err == nil {
		if err = syscall.Exec(program, argv, os.Environ()); errors.Is(err, syscall.ENOEXEC) {
			err = syscall.Exec("/bin/sh", append([]string{"sh", program}, argv[1:]...), os.Environ())
		}
	}
	failure := startError(argv[0], blameInterpreter(program, ".", err))
	fmt.Fprintln(os.Stderr, "usher:", failure)
	return failure.Status
}

// Survivors returns what ends the commands of a supervisor, should that be killed.
func Survivors(pid int) (kill func()) {
	var mark unix.Rlimit
	if unix.Prlimit(pid, unix.RLIMIT_LOCKS, nil, &mark) != nil || mark.Max != unix.RLIM_INFINITY || mark.Cur == mark.Max {
		return func() {}
	}
	return func() { _ = (&trees{hard: mark.Max, base: mark.Cur}).sweep(everyTree) } // nobody is left to tell
}
