// Command bench measures usher beside its baselines and prints Markdown tables.
// Run it through scripts/bench.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/usher/usher/internal/sys/reexec"
	"github.com/usher/usher/internal/test/kit"
)

// A work is one thing to measure. What its size counts is its own affair.
type work struct {
	name         string
	quick, usual int
	measure      func(w *world, size int) ([]row, error)
}

var works = []work{
	{"launch", 1, 1, launch},
	{"against", 1, 1, launchBesideAnother},
	{"peers", 1, 1, launchBesidePeers},
	{"exec", 2, 100, execInSandbox},
	{"serve", 2, 300, runThroughServe},
	{"transfer", 1, 200, transfer},
	{"connections", 2, 500, connections},
	{"name", 1, 1, transferByName},
	{"secret", 1, 1, secretTraffic},
	{"build", 1, 20, goBuild},
	{"npm", 1, 100, npmInstall},
	{"unpack", 10, 12_800, fileWork},
	{"pattern", 10, 200_000, launchWithPattern},
	{"landlock", 1, 200, onLandlock},
	{"parallel", 2, 50, launchAtOnce},
	{"idle", 1, 1, idleSandboxes},
	{"files", 10, 100_000, launchAmongFiles},
	{"conversations", 10, 1000, launchWithConversations},
	{"roots", 2, 500, launchWithRoots},
	{"checkpoints", 10, 100_000, checkpoints},
	{"mention", 1, 100, mentions},
	{"mention-jailed", 1, 100, jailedMentions},
	{"room", 100, 100_000, openRoom},
	{"seats", 1, 1000, idleSeats},
}

const (
	// scale is how much larger the second measurement of each work is.
	scale = 10
	// patience bounds one measurement.
	patience = 15 * time.Minute
)

type options struct {
	usher, tools string
	against      string
	quick, usual bool
	works        []work
}

func parse(args []string) (options, error) {
	var o options
	var names []string
	for _, k := range works {
		names = append(names, k.name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.StringVar(&o.usher, "usher", "", "the absolute `path` of the binary to measure")
	flags.StringVar(&o.against, "against", "", "the absolute `path` of another usher, whose launch is compared with this one's")
	flags.StringVar(&o.tools, "tools", "", "the `directory` that scripts/install-tools filled")
	flags.BoolVar(&o.quick, "quick", false, "use tiny sizes, which show only that the benchmark works")
	flags.BoolVar(&o.usual, "usual", false, "leave out the measurements at ten times the size")
	flags.Usage = func() {
		fmt.Fprintf(flags.Output(), "Usage: scripts/bench [flags] [name...]\nNames: %s\n", strings.Join(names, " "))
		flags.PrintDefaults()
	}
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if o.usher == "" || o.tools == "" {
		return o, errors.New("-usher and -tools are required; scripts/bench sets them")
	}
	for _, name := range flags.Args() {
		i := slices.Index(names, name)
		if i < 0 {
			return o, fmt.Errorf("no work is called %q; give flags first, then any of: %s", name, strings.Join(names, " "))
		}
		o.works = append(o.works, works[i])
	}
	if o.works == nil {
		o.works = slices.DeleteFunc(slices.Clone(works), func(k work) bool { return k.name == "against" && o.against == "" })
	}
	return o, nil
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := isolate(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(status(err))
}

func status(err error) int {
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "bench:", err)
	return 1
}

const isolated reexec.Helper = "bench"

func init() {
	isolated.Handle(func(args []string) int { return status(measure(args[0], args[1:])) })
}

// isolate runs the measurements in a network namespace that has only loopback,
// and in a PID namespace, whose end is that of every process that they left.
func isolate(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if _, err := parse(args); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	// Not /tmp, which some of the sandboxes replace and others leave writable.
	root, err := os.MkdirTemp("/var/tmp", "usher-bench-")
	if err != nil {
		return err
	}
	defer kit.RemoveAll(root)
	hosts := filepath.Join(root, "hosts")
	if err := writeFile(hosts, "127.0.0.1 localhost "+serverName+"\n"); err != nil {
		return err
	}
	argv := []string{
		"--pid", "--kill-child", "--mount-proc", "bwrap", "--dev-bind", "/", "/", "--ro-bind", hosts, "/etc/hosts", "--unshare-net", self, isolated.Arg(), root,
	}
	if os.Geteuid() != 0 {
		argv = slices.Insert(argv, 0, "--map-current-user")
	}
	cmd := exec.CommandContext(ctx, "unshare", append(argv, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"PATH=" + os.Getenv("PATH")}, stdout, stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("measure in new namespaces: %w", err)
	}
	return nil
}

// measure goes on after a work that fails, so that one fault does not cost the run.
func measure(root string, args []string) error {
	o, err := parse(args)
	if err != nil {
		return err
	}
	var failure error
	at := func(k work, size int) (rows []row) {
		began := time.Now()
		err := withWorld(o, root, func(w *world) (err error) {
			rows, err = k.measure(w, size)
			return err
		})
		fmt.Fprintf(os.Stderr, "%s at size %d took %.1f s\n", k.name, size, time.Since(began).Seconds())
		if err != nil {
			fmt.Fprintln(os.Stderr, "and failed:", err)
			failure = errors.New("not everything could be measured; the causes are above")
			return []row{{work: fmt.Sprintf("%s at size %d", k.name, size), failed: true}}
		}
		return rows
	}
	var r report
	for _, k := range o.works {
		size := k.usual
		if o.quick {
			size = k.quick
		}
		rows := at(k, size)
		r.usual = append(r.usual, rows...)
		if !o.usual && rows[0].cost != (cost{}) {
			for i, large := range at(k, size*scale) {
				r.larger = append(r.larger, growth{large, rows[i].cost})
			}
		}
	}
	fmt.Print(r.String())
	return errors.Join(failure, withWorld(o, root, describe))
}
