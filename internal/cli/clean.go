package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("clean", cleanCommand) }

func cleanCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "clean [WORKSPACE...]",
		Short: "List or remove private homes",
		Long: `List the private homes, which hold each workspace's caches and agent sessions.
Name a workspace, or an owner from the list, to remove its home. Settings,
saved grants and your own files are never touched.`,
		Example: `  usher clean
  usher clean .
  usher clean --orphaned`,
		GroupID: groupPolicy,
	}
	all := cmd.Flags().Bool("all", false, "remove every home that is not in use")
	orphaned := cmd.Flags().Bool("orphaned", false, "remove the homes of workspaces that no longer exist")
	asJSON := cmd.Flags().Bool("json", false, "list as JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		d, err := dirs.Current()
		if err != nil {
			return err
		}
		homes, err := sandbox.Homes(d)
		if err != nil {
			return err
		}
		if len(args) == 0 && !*all && !*orphaned {
			return listHomes(cmd, d, homes, *asJSON)
		}
		owners, err := homeOwners(d, homes, args)
		if err != nil {
			return err
		}
		for _, h := range homes {
			if !*all && (!*orphaned || !h.Orphaned) && !slices.Contains(owners, h.Owner) {
				continue
			}
			if failure := h.Remove(); failure != nil {
				err = errors.Join(err, failure)
			} else {
				fmt.Fprintf(cmd.OutOrStdout(), "Removed the home of %s (%s)\n", printable.Quote(d.Short(h.Owner)), humanize.IBytes(uint64(h.Bytes)))
			}
		}
		if *all || *orphaned {
			err = errors.Join(err, sandbox.ForgetMissing(d))
		}
		return err
	}
	return cmd
}

func homeOwners(d dirs.Dirs, homes []sandbox.Home, names []string) ([]string, error) {
	cwd, _ := os.Getwd() // only a relative name needs it, and that then matches nothing
	var owners []string
	for _, name := range names {
		path := d.Abs(name, cwd)
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		i := slices.IndexFunc(homes, func(h sandbox.Home) bool { return h.Owner == name || h.Owner == path })
		if i < 0 {
			return nil, fmt.Errorf("%s has no private home; usher clean lists them", name)
		}
		owners = append(owners, homes[i].Owner)
	}
	return owners, nil
}

func listHomes(cmd *cobra.Command, d dirs.Dirs, homes []sandbox.Home, asJSON bool) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), homes)
	}
	if len(homes) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "There are no private homes.")
		return nil
	}
	rows := [][]string{{"OWNER", "SIZE", "LAST USED", ""}}
	for _, h := range homes {
		row := []string{d.Short(h.Owner), humanize.IBytes(uint64(h.Bytes)), h.LastUsed.Format(time.DateOnly), ""}
		if h.Orphaned {
			row[3] = "orphaned"
		}
		rows = append(rows, row)
	}
	defer fmt.Fprintln(cmd.ErrOrStderr(), "Remove one with: usher clean OWNER (or --orphaned, or --all)")
	return printTable(cmd.OutOrStdout(), rows)
}
