//go:build linux

package e2e

import (
	"fmt"
	"html"
	"regexp"
	"strings"
)

// picture draws a screen that tmux captured as SVG. Each of the panel's lines has one style.
func picture(screen string) string {
	const cell, row, margin, columns = 9, 22, 18, 68
	codes := regexp.MustCompile("\x1b\\[([0-9;]*)m")
	has := func(style, code string) bool { return regexp.MustCompile(`[\[;]` + code + `[;m]`).MatchString(style) }
	lines := strings.Split(strings.TrimSpace(screen), "\n")
	var body strings.Builder
	var style string // tmux does not repeat it on the next line
	for i, line := range lines {
		text, y, look := codes.ReplaceAllString(line, ""), margin+i*row, `fill="#e6e6e6"`
		if before, _, _ := strings.Cut(line, text); before != "" {
			style = before
		}
		switch {
		case text == "":
			continue
		case has(style, "1"):
			look += ` font-weight="bold"`
		case has(style, "2"):
			look = `fill="#9aa0a8"`
		case has(style, "7"):
			look = `fill="#16181d"`
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%d" height="%d" fill="#e6e6e6"/>`+"\n", margin, y, cell*len([]rune(text)), row)
		}
		fmt.Fprintf(&body, `<text x="%d" y="%d" textLength="%d" %s>%s</text>`+"\n", margin, y+16, cell*len([]rune(text)), look, html.EscapeString(strings.ReplaceAll(text, " ", "\u00a0")))
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="ui-monospace, Menlo, Consolas, monospace" font-size="15">
<rect width="100%%" height="100%%" rx="8" fill="#16181d"/>
%s</svg>
`, 2*margin+columns*cell, 2*margin+len(lines)*row, &body)
}
