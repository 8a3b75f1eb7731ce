package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sandbox/checkpoint"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("clean", cleanCommand) }

// A leftover is something that usher keeps for a workspace or a seat.
type leftover struct {
	what, owner string
	bytes       int64
	lastUsed    time.Time
	orphaned    bool
	remove      func() error
}

func cleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean [WORKSPACE...]",
		Short: "List or remove private homes and checkpoints",
		Long: `List what usher keeps for each workspace: its private home, with caches and agent
sessions, and its checkpoints. Name a workspace, or an owner from the list, to
remove both. Settings, saved grants and your own files are never touched.`,
		Example: `  usher clean
  usher clean .
  usher clean --checkpoints .
  usher clean --orphaned`,
		GroupID: groupPolicy,
	}
	all := cmd.Flags().Bool("all", false, "remove everything that is not in use")
	orphaned := cmd.Flags().Bool("orphaned", false, "remove what belongs to workspaces that no longer exist")
	onlyStores := cmd.Flags().Bool("checkpoints", false, "list or remove checkpoints only")
	asJSON := cmd.Flags().Bool("json", false, "list the homes as JSON, or with --checkpoints, those")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		var homes []sandbox.Home
		stores, err := checkpoint.Stores(d)
		if err == nil && !*onlyStores {
			homes, err = sandbox.Homes(d)
		}
		found := leftovers(cmd.Context(), homes, stores)
		switch {
		case err != nil:
			return err
		case len(args) > 0 || *all || *orphaned:
		case !*asJSON:
			return listLeftovers(cmd, d, found)
		case *onlyStores:
			return printJSON(cmd.OutOrStdout(), stores)
		default:
			return printJSON(cmd.OutOrStdout(), homes)
		}
		owners, err := namedOwners(d, found, args, *onlyStores)
		if err != nil {
			return err
		}
		for _, l := range found {
			if !*all && (!*orphaned || !l.orphaned) && !slices.Contains(owners, l.owner) {
				continue
			}
			if failure := l.remove(); failure != nil {
				err = errors.Join(err, failure)
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed the %s of %s (%s)\n", l.what, printable.Quote(d.Short(l.owner)), humanize.IBytes(uint64(l.bytes)))
			}
		}
		if *all || *orphaned {
			err = errors.Join(err, sandbox.ForgetMissing(d))
		}
		return err
	}
	return cmd
}

func leftovers(ctx context.Context, homes []sandbox.Home, stores []checkpoint.Usage) (all []leftover) {
	for _, h := range homes {
		all = append(all, leftover{"home", h.Owner, h.Bytes, h.LastUsed, h.Orphaned, h.Remove})
	}
	for _, s := range stores {
		all = append(all, leftover{"checkpoints", s.Workspace, s.Bytes, s.LastUsed, s.Orphaned, func() error { return s.Remove(ctx) }})
	}
	return all
}

func namedOwners(d dirs.Dirs, all []leftover, names []string, onlyStores bool) ([]string, error) {
	cwd, _ := os.Getwd() // only a relative name needs it, and that then matches nothing
	var owners []string
	for _, name := range names {
		path := d.Abs(name, cwd)
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		switch i := slices.IndexFunc(all, func(l leftover) bool { return l.owner == name || l.owner == path }); {
		case i >= 0:
			owners = append(owners, all[i].owner)
		case onlyStores:
			return nil, fmt.Errorf("%s has no checkpoints; usher clean lists those that do", name)
		default:
			return nil, fmt.Errorf("%s has no private home; usher clean lists them", name)
		}
	}
	return owners, nil
}

func listLeftovers(cmd *cobra.Command, d dirs.Dirs, all []leftover) error {
	if len(all) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are no private homes or checkpoints.")
		return nil
	}
	rows := [][]string{{"OWNER", "SIZE", "LAST USED", "WHAT"}}
	for _, l := range all {
		row := []string{d.Short(l.owner), humanize.IBytes(uint64(l.bytes)), l.lastUsed.Format(time.DateOnly), l.what}
		if l.orphaned {
			row[3] += ", orphaned"
		}
		rows = append(rows, row)
	}
	defer fmt.Fprintln(cmd.ErrOrStderr(), "Remove one with: usher clean OWNER (or --orphaned, or --all)")
	return printTable(cmd.OutOrStdout(), rows)
}
