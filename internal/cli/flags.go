package cli

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/usher/usher/internal/sandbox"
)

// addPolicyFlags gives a command the flags that every front end accepts. The
// result holds their values once the command line has been parsed.
func addPolicyFlags(cmd *cobra.Command) *sandbox.Options {
	o := new(sandbox.Options)
	f := cmd.Flags()
	f.SortFlags = false
	addWorkspaceFlag(cmd, &o.Workspace)
	f.StringArrayVar(&o.AddDirs, "add-dir", nil, "make `DIR` writable")
	f.StringArrayVar(&o.AllowRead, "allow-read", nil, "make `PATH` readable")
	f.StringArrayVar(&o.Hide, "hide", nil, "hide `PATH`, which may be a pattern such as '**/.env'")
	f.BoolVar(&o.ReadOnly, "read-only", false, "make nothing writable but the private home and /tmp")
	f.StringArrayVar(&o.AllowHosts, "allow-host", nil, "allow connections to `HOST[:PORT]`")
	f.StringSliceVar(&o.Registries, "allow-registry", nil, "allow the package hosts of `TOOL`: go, npm, pip or cargo")
	f.StringArrayVar(&o.Secrets, "secret", nil, "let commands use a variable at some hosts and never see it: `NAME[=HOST,...]`")
	f.StringArrayVar(&o.AllowRemote, "allow-remote", nil, "allow fetching from the git remote `NAME`, with your login kept outside")
	f.StringArrayVar(&o.AllowPush, "allow-push", nil, "allow pushing the branches that match `PATTERN`, and proposing them on GitHub")
	f.StringArrayVar(&o.Env, "env", nil, "pass on or set the variable `NAME[=VALUE]`")
	f.Var((*portList)(&o.Publish), "publish", "make a server inside reachable at loopback `PORT` outside; or OUTSIDE:INSIDE")
	f.Var((*portList)(&o.Forward), "forward", "make the server at loopback `PORT` outside reachable inside; or OUTSIDE:INSIDE")
	f.StringArrayVar(&o.Sockets, "socket", nil, "allow the Unix socket at `PATH`")
	f.StringArrayVar(&o.Devices, "device", nil, "allow the device at `PATH`")
	f.StringVar(&o.MaxProcesses, "max-processes", "", "allow at most `N` processes and threads")
	f.StringVar(&o.MaxMemory, "max-memory", "", "allow at most `SIZE` of memory, such as 4G")
	f.StringVar(&o.Agent, "agent", "", "treat the command as the agent `NAME`: claude, codex, pi or another")
	f.StringArrayVar(&o.Settings, "settings", nil, "also read the settings in `FILE`")
	f.BoolVar(&o.NoImport, "no-import", false, "do not read other tools' settings")
	f.StringArrayVar(&o.Plugins, "plugin", nil, "start the plugin in `DIR` in the same sandbox")
	f.BoolVar(&o.Checkpoint, "checkpoint", false, "record the workspace for diff and undo (default: for an agent)")
	f.BoolVar(&o.NoCheckpoint, "no-checkpoint", false, "take no checkpoints, even for an agent")
	cmd.MarkFlagsMutuallyExclusive("checkpoint", "no-checkpoint")
	f.StringVar(&o.Name, "name", "", "call the sandbox `NAME` in ps, exec and log")
	f.StringVar(&o.Backend, "backend", "", "confine with `NAME`: native, bwrap, landlock or seatbelt (default: the first that works)")
	f.BoolVar(&o.Unconfined, "unconfined", false, "turn confinement off")
	return o
}

// A portList is the value of --publish or --forward.
type portList []string

func (l *portList) String() string { return strings.Join(*l, ",") }
func (l *portList) Type() string   { return "ports" }

// Set checks only the form. The policy checks the range.
func (l *portList) Set(typed string) error {
	for ports := range strings.SplitSeq(typed, ",") {
		for port := range strings.SplitSeq(ports, ":") {
			if _, err := strconv.Atoi(port); err != nil {
				return err
			}
		}
		*l = append(*l, ports)
	}
	return nil
}

// describesLaunch reports whether a flag was given that shapes a policy, as
// opposed to picking a sandbox or a format.
func describesLaunch(cmd *cobra.Command) (shaped bool) {
	cmd.Flags().Visit(func(f *pflag.Flag) {
		shaped = shaped || !slices.Contains([]string{"workspace", "seat", "name", "json"}, f.Name)
	})
	return shaped
}

// explainFlagError replaces a parser's complaint by what the flag takes.
func explainFlagError(_ *cobra.Command, err error) error {
	invalid, ok := errors.AsType[*pflag.InvalidValueError](err)
	if !ok {
		return err
	}
	flag := invalid.GetFlag()
	want, known := map[string]string{
		"int": "a whole number", "int64": "a whole number", "uint": "a whole number, 0 or more", "ports": "a port, from 1 to 65535, or OUTSIDE:INSIDE",
		"bool": "true or false", "duration": "a duration, such as 90s or 2h",
	}[flag.Value.Type()]
	if !known {
		return err
	}
	return fmt.Errorf("--%s: %q is not valid; write %s", flag.Name, invalid.GetValue(), want)
}

// addSeatFlag adds --seat. Once the command line is parsed, the result returns
// that seat's options if the flag was given, and else the ones passed to it.
func addSeatFlag(cmd *cobra.Command, usage string) func(sandbox.Options) (sandbox.Options, error) {
	name := cmd.Flags().String("seat", "", usage)
	return func(opts sandbox.Options) (sandbox.Options, error) {
		if !cmd.Flags().Changed("seat") {
			return opts, nil
		}
		if !reflect.ValueOf(opts).IsZero() {
			return opts, usagef("--seat takes no policy flags or command, as a seat's policy comes from its environment")
		}
		site, err := seatSite()
		if err != nil {
			return opts, err
		}
		return site.Sandbox(cmd.Context(), *name)
	}
}

func addWorkspaceFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVarP(dir, "workspace", "C", "", "use `DIR` as the workspace (default: the current directory)")
}
