package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/mcpgateway"
	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/policy/settings"
	"github.com/usher/usher/internal/policy/survey"
	"github.com/usher/usher/internal/sandbox"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("trust", trustCommand) }

func trustCommand() *cobra.Command {
	var yes, revoke, noImport bool
	cmd := &cobra.Command{
		Use:     "trust",
		Short:   "Review and accept this project's grants",
		GroupID: groupPolicy,
		Long: `Show what the project's settings and .mcp.json ask for, and accept it. Until
then only the project's denies apply. When a file's grants change, they stop
applying until you accept them again.`,
		Example: `  usher trust
  usher trust --yes -C ~/code/app
  usher trust --remote origin
  usher trust --revoke`,
		Args: cobra.NoArgs,
	}
	project := addProjectFlag(cmd)
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "accept without asking")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "withdraw your trust")
	cmd.Flags().BoolVar(&noImport, "no-import", false, "leave out other tools' settings")
	remote := cmd.Flags().String("remote", "", "accept the URL of the git remote `NAME`, for --allow-remote and --allow-push")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		req, err := project()
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("remote") {
			return trustRemote(cmd, req.Workspace, *remote, yes, revoke)
		}
		if req.NoImport = noImport; revoke {
			return distrust(cmd.OutOrStdout(), req)
		}
		return trust(cmd, req, yes)
	}
	return cmd
}

// addProjectFlag adds -C to a command that needs a project and no sandbox.
func addProjectFlag(cmd *cobra.Command) func() (settings.Request, error) {
	var dir string
	addWorkspaceFlag(cmd, &dir)
	return func() (settings.Request, error) {
		d, err := dirs.Current()
		if err != nil {
			return settings.Request{}, err
		}
		workspace, err := settings.Project(d, dir)
		return settings.Request{Dirs: d, Env: os.Environ(), Workspace: workspace}, err
	}
}

func trust(cmd *cobra.Command, req settings.Request, yes bool) error {
	out, project := cmd.OutOrStdout(), printable.Quote(req.Workspace)
	review, err := settings.NewReview(req)
	if err != nil {
		return err
	}
	if len(review.Grants) == 0 && len(review.Servers) == 0 {
		fmt.Fprintf(out, "%s asks for nothing that needs trust.\n", project)
		// Left in place, earlier trust would revive if the old files came back.
		_, err := settings.Distrust(req.Dirs, req.Workspace)
		return err
	}
	fmt.Fprintf(out, "%s asks for:\n", project)
	if err := printReview(out, review); err != nil {
		return err
	}
	switch {
	case review.Trusted:
		fmt.Fprintln(out, "You trust this already. To withdraw that, run: usher trust --revoke")
		return nil
	case yes:
	case !isTerminal(cmd.InOrStdin()):
		return errors.New("nothing was trusted, as there is no terminal to ask at; to accept, run it again with --yes")
	case !confirm(cmd, "Trust this?"):
		return errors.New("nothing was trusted")
	}
	if err := review.Accept(); err != nil {
		return err
	}
	return applyTrust(out, req, false, "Trusted.")
}

// applyTrust brings a change of trust to the project's running sandboxes.
func applyTrust(out io.Writer, req settings.Request, withdrawn bool, headline string) error {
	outcome, err := sandbox.ApplyTrust(req.Workspace, withdrawn)
	if len(outcome.Sandboxes) == 0 && err == nil {
		headline += " This applies from the next launch."
	}
	fmt.Fprintln(out, strings.TrimSpace(headline+"\n"+outcome.String()))
	return err
}

func printReview(w io.Writer, review *settings.Review) error {
	var rows [][]string
	for _, r := range review.Grants {
		target := r.Target
		switch {
		case !r.Active():
			target += " (ignored: " + r.Reason + ")"
		case r.Value != nil:
			target += "=" + strconv.Quote(*r.Value)
		case r.Via != "":
			target += " (through the link " + r.Via + ")"
		case r.Kind.IsPath() && !survey.Exists(r.Target):
			target += " (once it exists)"
		case r.Kind == policy.Secret:
			target += " (" + r.Detail + ")"
		case r.Kind == policy.Env:
			target += " (your value)"
		}
		rows = append(rows, []string{"", string(r.Kind), target, strings.TrimPrefix(r.Source, review.Workspace+"/")})
	}
	if err := printTable(w, rows); err != nil {
		return err
	}
	for _, file := range review.Servers {
		for _, line := range mcpgateway.ListProject(file) {
			fmt.Fprintln(w, " ", line)
		}
	}
	return nil
}

func distrust(out io.Writer, req settings.Request) error {
	was, err := settings.Distrust(req.Dirs, req.Workspace)
	if err != nil {
		return err
	}
	if was {
		return applyTrust(out, req, true, printable.Quote(req.Workspace)+" is no longer trusted.")
	}
	fmt.Fprintf(out, "%s was not trusted.\n", printable.Quote(req.Workspace))
	_, err = sandbox.ApplyTrust(req.Workspace, true) // one may keep what an earlier revoke could not take
	return err
}
