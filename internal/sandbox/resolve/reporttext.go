package resolve

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/usher/usher/internal/policy"
	"github.com/usher/usher/internal/sys/dirs"
	"github.com/usher/usher/internal/sys/printable"
)

var sections = []struct {
	title, empty string
	kinds        []policy.Kind
}{
	{"Writable", "nothing", []policy.Kind{policy.Write}},
	{"Read-only", "", []policy.Kind{policy.Read}},
	{"Protected from writes", "", []policy.Kind{policy.Protect}},
	{"Hidden, like everything not listed above", "", []policy.Kind{policy.Hide}},
	{"Allowed hosts", "none; allow one with: usher allow-host HOST", []policy.Kind{policy.Host}},
	{"Secrets, swapped in on the way to these hosts", "", []policy.Kind{policy.Secret}},
	{"Denied hosts", "", []policy.Kind{policy.DenyHost}},
	{"Ports, sockets and devices", "", []policy.Kind{policy.Port, policy.Socket, policy.Device}},
	{"Variables", "", []policy.Kind{policy.Env}},
	{"Withheld variables", "", []policy.Kind{policy.DenyEnv}},
	{"Credentials", "", []policy.Kind{policy.Credential}},
	{"MCP servers", "", []policy.Kind{policy.MCP}},
	{"Limits", "", []policy.Kind{policy.Limit}},
}

// WriteText writes the report for a person.
func (r Report) WriteText(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if r.Sandbox != "" {
		fmt.Fprintf(w, "Sandbox\t%s (running)\n", r.Sandbox)
	}
	fmt.Fprintf(w, "Workspace\t%s\nBackend\t%s\nDigest\t%s\n", r.show(r.Workspace), r.Backend, r.Digest)
	if len(r.Private) > 0 {
		fmt.Fprintf(w, "Private\t%s (the sandbox has its own)\n", r.show(r.Private...))
	}
	rest := slices.Clone(r.Rules)
	take := func(want func(policy.Rule) bool) (taken []policy.Rule) {
		rest = slices.DeleteFunc(rest, func(rule policy.Rule) bool {
			if want(rule) {
				taken = append(taken, rule)
				return true
			}
			return false
		})
		return taken
	}
	if r.Confined {
		for _, section := range sections {
			r.writeSection(w, section.title, section.empty, take(func(rule policy.Rule) bool {
				return rule.Status == policy.Enforced && slices.Contains(section.kinds, rule.Kind)
			}))
		}
		r.writeSection(w, "Other", "", take(func(rule policy.Rule) bool { return rule.Status == policy.Enforced }))
		r.writeSection(w, "Only watched: covered and reported if they appear", "", take(policy.Rule.Active))
		r.writeSection(w, "Ignored", "", rest)
	}
	if len(r.Notes) > 0 {
		fmt.Fprintln(w, "\nNotes")
	}
	for _, note := range r.Notes {
		fmt.Fprintf(w, "  %s: %s: %s\n", note.Level, r.show(note.Source), r.show(note.Message))
	}
	return w.Flush()
}

func (r Report) writeSection(w io.Writer, title, empty string, rules []policy.Rule) {
	if len(rules) == 0 && empty == "" {
		return
	}
	fmt.Fprintf(w, "\n%s\n", title)
	if len(rules) == 0 {
		fmt.Fprintf(w, "  %s\n", empty)
	}
	// Built-in rules come in long lists, so those of one source share lines.
	var sources []string
	lists := make(map[string][]string)
	for _, rule := range rules {
		target := r.show(rule.Target)
		if rule.Origin == policy.Builtin && rule.Active() && rule.Detail == "" && rule.Kind != policy.Write {
			if rel, inside := strings.CutPrefix(rule.Target, r.Workspace+"/"); inside {
				target = r.show("./" + rel)
			}
			if lists[rule.Source] == nil {
				sources = append(sources, rule.Source)
			}
			if len(lists[rule.Source]) > 200 || !slices.Contains(lists[rule.Source], target) {
				lists[rule.Source] = append(lists[rule.Source], target)
			}
			continue
		}
		if rule.Secret != "" {
			target = r.show(rule.Secret) + " at " + target
		}
		if rule.Status != policy.Enforced {
			target = string(rule.Kind) + " " + target
		}
		about := r.show(rule.Source)
		if rule.Via != "" {
			about += ", as " + r.show(rule.Via)
		}
		if rule.Kind.IsGrant() && len(rule.Matches) > 0 {
			about += ": " + r.show(rule.Matches...)
		}
		if more := cmp.Or(rule.Reason, rule.Detail); more != "" {
			about += ": " + r.show(more)
		}
		fmt.Fprintf(w, "  %s\t%s\n", target, about)
	}
	for _, source := range sources {
		writeList(w, "  "+source+":", lists[source])
	}
}

func writeList(w io.Writer, line string, items []string) {
	const width = 100
	for _, item := range items {
		if len(line)+len(item) >= width {
			fmt.Fprintln(w, line)
			line = "    "
		}
		line += " " + item
	}
	fmt.Fprintln(w, line)
}

// show shortens paths, and keeps names that a sandbox chose from driving the terminal.
func (r Report) show(texts ...string) string {
	shown := make([]string, len(texts))
	for i, text := range texts {
		if shown[i] = text; r.Home != "" {
			shown[i] = dirs.Dirs{Home: r.Home}.Short(text)
		}
		shown[i] = printable.Quote(shown[i])
	}
	return strings.Join(shown, ", ")
}
