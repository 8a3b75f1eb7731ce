package cli

import (
	"bufio"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// confirm asks a question at the terminal. No answer is a no.
func confirm(cmd *cobra.Command, question string) bool {
	answer, _ := askLine(cmd, bufio.NewReader(cmd.InOrStdin()), question+" [y/N]", false)
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func askLine(cmd *cobra.Command, input *bufio.Reader, label string, secret bool) (string, error) {
	if isTerminal(cmd.InOrStdin()) {
		cmd.PrintErr(label + ": ")
		if secret {
			typed, err := term.ReadPassword(int(os.Stdin.Fd()))
			cmd.PrintErrln()
			return string(typed), err
		}
	}
	line, _ := input.ReadString('\n') // the last line needs no ending
	if line = strings.TrimRight(line, "\r\n"); line == "" {
		return "", fmt.Errorf("no %s was given on standard input", strings.ToLower(label))
	}
	return line, nil
}
