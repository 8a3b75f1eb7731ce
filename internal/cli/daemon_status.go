package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher/usher/internal/protocol/commonly"
	"github.com/usher/usher/internal/seat"
	"github.com/usher/usher/internal/seat/daemon"
	"github.com/usher/usher/internal/sys/printable"
)

func daemonStatusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each seat, with what is declared beside what is enforced",
		Args:  cobra.NoArgs,
		RunE: onSite(func(cmd *cobra.Command, site seat.Site, _ []string) error {
			status, err := daemon.ReadStatus(site.Dirs)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), status)
			}
			return printDaemonStatus(cmd.OutOrStdout(), status)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func printDaemonStatus(w io.Writer, status daemon.Status) error {
	state := paint(w, yellow, "not running")
	if status.Running {
		state = paint(w, green, "running")
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s at %s: the daemon is %s\n", printable.Quote(status.MachineName), printable.Quote(status.InstanceURL), state)
	if status.ServerError != "" {
		fmt.Fprintf(&text, "server: %s\n", printable.Quote(status.ServerError))
	}
	if len(status.Seats) == 0 && (status.UpdatedAt.IsZero() || status.ServerError != "") {
		text.WriteString("The daemon has not read which seats are assigned to this machine.\n")
	} else if len(status.Seats) == 0 {
		text.WriteString("No seats are assigned to this machine.\n")
	}
	for _, s := range status.Seats {
		about := strings.Join(strings.Fields(s.Adapter+" "+s.Model+" "+s.Effort), " ")
		fmt.Fprintf(&text, "\n%s: %s\n", paint(w, bold, printable.Quote(s.Key)), strings.TrimSuffix(paint(w, phaseColour(s.Phase), printable.Quote(string(s.Phase)))+", "+printable.Quote(about), ", "))
		if err := printTable(&text, sideBySide(s.SeatState)); err != nil {
			return err
		}
		for _, r := range s.Refusals {
			fmt.Fprintf(&text, "  %s %s: %s\n", paint(w, red, "refused"), printable.Quote(r.Item), printable.Quote(r.Reason))
		}
		if s.Approve != "" {
			fmt.Fprintf(&text, "  to review and admit it: %s\n", printable.Quote(s.Approve))
		}
		for _, warning := range s.Warnings {
			fmt.Fprintf(&text, "  %s %s\n", paint(w, yellow, "warning:"), printable.Quote(warning))
		}
		for _, r := range s.Requests {
			fmt.Fprintf(&text, "  asks for %s %s; to grant it: %s\n", printable.Quote(r.Kind), printable.Quote(r.Target), printable.Quote(r.Approve))
		}
		if s.LastError != "" && !strings.HasPrefix(s.LastError, "refused ") {
			fmt.Fprintf(&text, "  %s %s\n", paint(w, red, "last error:"), printable.Quote(s.LastError))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func phaseColour(phase commonly.Phase) colour {
	switch phase {
	case commonly.PhaseIdle, commonly.PhaseBusy:
		return green
	case commonly.PhaseFailed, commonly.PhaseRefused:
		return red
	default:
		return yellow
	}
}

func sideBySide(s commonly.SeatState) [][]string {
	if s.Declared == nil && s.Enforced == nil {
		return nil
	}
	none := new(commonly.Confinement)
	declared, enforced := cmp.Or(s.Declared, none), cmp.Or(s.Enforced, none)
	rows := [][]string{{"", "", "DECLARED", "ENFORCED"}}
	add := func(label string, left, right []string) {
		if l, r := strings.Join(left, ", "), strings.Join(right, ", "); l+r != "" {
			rows = append(rows, []string{"", label, cmp.Or(l, "-"), cmp.Or(r, "-")})
		}
	}
	add("trust", []string{declared.Trust}, []string{enforced.Trust})
	add("mode", []string{declared.Mode}, []string{enforced.Mode})
	add("write", declared.Write, enforced.Write)
	add("read", declared.Read, enforced.Read)
	add("hosts", declared.Hosts, enforced.Hosts)
	add("repository", []string{declared.Repository}, []string{enforced.Repository})
	add("push", declared.Push, enforced.Push)
	add("secrets", declared.Secrets, enforced.Secrets)
	add("mcp", declared.Servers, enforced.Servers)
	add("backend", nil, []string{s.Backend})
	add("policy", nil, []string{s.Digest[:min(len(s.Digest), len("sha256:")+12)]})
	return rows
}
