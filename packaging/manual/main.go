// Command manual writes usher's man pages and shell completions into a
// directory. It is a program of its own so that usher does not link cobra/doc.
package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"github.com/usher/usher/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: manual DIR")
		os.Exit(2)
	}
	if err := generate(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "manual:", err)
		os.Exit(1)
	}
}

func generate(dir string) error {
	man, completions := filepath.Join(dir, "man1"), filepath.Join(dir, "completions")
	// The page of a command that has gone must not be packaged.
	if err := errors.Join(os.RemoveAll(man), os.MkdirAll(man, 0o755), os.MkdirAll(completions, 0o755)); err != nil {
		return err
	}
	root := cli.Root()
	root.InitDefaultCompletionCmd()
	root.DisableAutoGenTag = true
	return errors.Join(
		root.GenBashCompletionFileV2(filepath.Join(completions, "usher.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_usher")),
		root.GenFishCompletionFile(filepath.Join(completions, "usher.fish"), true),
		writePages(man, root),
	)
}

// writePages writes the page of a command and of each one below it.
func writePages(dir string, cmd *cobra.Command) error {
	// Cobra reads help as Markdown, which would eat the stars of a pattern.
	escape := strings.NewReplacer(`\`, `\\`, "*", `\*`, "_", `\_`, "<", `\<`).Replace
	cmd.Long = escape(cmd.Long)
	cmd.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) { flag.Usage = escape(flag.Usage) })

	var page bytes.Buffer
	zip := gzip.NewWriter(&page)
	name := strings.ReplaceAll(cmd.CommandPath(), " ", "-") + ".1.gz"
	err := errors.Join(doc.GenMan(cmd, &doc.GenManHeader{Source: "usher", Manual: "usher manual"}, zip), zip.Close())
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name), page.Bytes(), 0o644)
	}
	for _, sub := range cmd.Commands() {
		if err == nil && sub.IsAvailableCommand() {
			err = writePages(dir, sub)
		}
	}
	return err
}
