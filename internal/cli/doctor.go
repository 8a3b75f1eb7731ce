package cli

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/cli/doctor"
	"github.com/usher/usher/internal/jail/platform"
	"github.com/usher/usher/internal/sys/printable"
)

func init() { register("doctor", doctorCommand) }

func doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine can enforce, and how to fix what it cannot",
		Long: `Try each backend and limit for real, and check the agents' versions, the
settings and the permissions of usher's files. Each finding comes with its fix,
which usher never applies itself. The exit status is 1 if a launch here would be
refused or not confined.`,
		Args:    cobra.NoArgs,
		GroupID: groupPolicy,
	}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	onlyProfile := cmd.Flags().Bool("apparmor-profile", false, "print only the AppArmor profile for this copy of usher")
	cmd.MarkFlagsMutuallyExclusive("json", "apparmor-profile")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		out := cmd.OutOrStdout()
		if *onlyProfile {
			profile, err := doctor.AppArmorProfile()
			if err == nil {
				_, err = io.WriteString(out, profile)
			}
			return err
		}
		report := doctor.Examine(cmd.Context(), platform.This(os.Environ()))
		if *asJSON {
			err = printJSON(out, report)
		} else {
			err = printFindings(out, report)
		}
		if err == nil && !report.OK {
			return exitStatus(statusFailed)
		}
		return err
	}
	return cmd
}

func printFindings(w io.Writer, report doctor.Report) error {
	var text strings.Builder
	colours := map[doctor.Status]colour{doctor.OK: green, doctor.Info: "0", doctor.Warning: yellow, doctor.Failed: red}
	more := func(line string) { fmt.Fprintf(&text, "%24s%s\n", "", printable.Quote(line)) }
	for i, f := range report.Findings {
		if i == 0 || f.Area != report.Findings[i-1].Area {
			fmt.Fprintln(&text, paint(w, bold, strings.ToUpper(f.Area[:1])+f.Area[1:]))
		}
		lines := strings.Split(f.Detail, "\n")
		fmt.Fprintf(&text, "  %s %-12s %s\n", paint(w, colours[f.Status], fmt.Sprintf("%-8s", f.Status)), f.Name, printable.Quote(lines[0]))
		for _, line := range lines[1:] {
			more(line)
		}
		if f.Name == report.Backend {
			for _, gap := range f.Gaps {
				more("- " + gap.Instead)
			}
		}
		if f.Fix != "" {
			more("fix: " + f.Fix)
		}
	}
	if report.AppArmorProfile != "" {
		fmt.Fprintf(&text, "\nThe AppArmor profile, which usher has not applied:\n\n%s", report.AppArmorProfile)
	}
	if report.OK {
		fmt.Fprintf(&text, "\nusher can confine here, with the %s backend.\n", report.Backend)
	} else {
		fmt.Fprintln(&text, "\nusher cannot confine here until what failed is fixed.")
	}
	_, err := io.WriteString(w, text.String())
	return err
}
