package seatbelt

import (
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usher/usher/internal/jail"
	"github.com/usher/usher/internal/policy"
)

var (
	//go:embed base.sb
	baseRules string
	//go:embed devices.sb
	deviceRules string
)

// A profile is all that decides what a command may do. Its paths are real.
type profile struct {
	plan  jail.Plan
	self  string // usher's program
	temp  string // the directory that stands for /tmp
	ports []int  // on loopback
}

// The last rule that matches wins, unless an earlier one names its operation
// more exactly. So trees are only ever allowed or denied by these same words.
const (
	reading = "file-read* file-map-executable"
	writing = "file-write* file-link"
)

// Go programs and pip verify TLS through certificateService. It runs outside and
// fetches addresses that a certificate names, so a sandbox with no hosts lacks it.
const certificateService = "com.apple.trustd.agent"

// maxString is the most that the profile language takes in one string.
const maxString = 1024

// render returns the profile's text. It does no I/O.
func (p profile) render() (string, error) {
	if err := p.plan.Validate(); err != nil {
		return "", err
	}
	w := new(writer)
	w.text.WriteString(baseRules + "\n")
	visible := make(map[string]bool) // realpath looks at each ancestor and link
	reveal := func(at string) {
		for _, dir := range policy.Lineage(at) {
			visible[dir] = true
		}
	}
	for _, m := range p.trees() {
		w.tree(m)
		if m.Kind.Real() {
			reveal(m.Path)
		}
		if m.Kind == jail.Writable {
			w.rule("(deny file-write-unlink (literal %s))", m.Path) // as with a mount point
		}
	}
	for _, link := range p.plan.Links {
		reveal(link.Path)
	}
	for _, at := range slices.Sorted(maps.Keys(visible)) {
		w.rule("(allow file-read-metadata (literal %s))", at)
	}
	for _, at := range p.plan.Pins {
		w.rule("(deny file-write-unlink file-write-create (literal %s))", at)
	}
	for _, port := range p.ports {
		w.rule("(allow network-outbound (remote tcp %s))", fmt.Sprint("localhost:", port))
	}
	if p.plan.Online {
		w.rule("(allow mach-lookup (global-name %s))", certificateService)
	}
	return w.text.String() + deviceRules, w.err
}

// trees returns the plan in terms of the machine's own paths, each after its
// parent. Nothing can be mounted, so a private directory is hidden where the
// plan has it and writable where it really is.
func (p profile) trees() []jail.Mount {
	var trees []jail.Mount
	for _, m := range p.plan.Mounts {
		if m.Kind == jail.Home {
			trees = append(trees, jail.Mount{Path: m.Source, Kind: jail.Writable})
		}
		if m.Kind.Private() {
			m.Kind = jail.Empty
		}
		if m.Path != "/" || m.Kind != jail.Empty { // which is the default, but for reading / itself
			trees = append(trees, m)
		}
	}
	trees = append(trees, jail.Mount{Path: p.temp, Kind: jail.Writable}, jail.Mount{Path: p.self, Kind: jail.ReadOnly, File: true})
	slices.SortStableFunc(trees, func(a, b jail.Mount) int { return strings.Compare(a.Path, b.Path) })
	return trees
}

type writer struct {
	text strings.Builder
	err  error
}

// tree decides everything for a path and what is below it. A socket there can
// be reached if the path can be read, as on Linux.
func (w *writer) tree(m jail.Mount) {
	verdict := map[bool]string{true: "allow", false: "deny"}
	read, write := verdict[m.Kind.Real()], verdict[m.Kind == jail.Writable]
	w.rule("("+read+" "+reading+" (subpath %s))", m.Path)
	w.rule("("+write+" "+writing+" (subpath %s))", m.Path)
	w.rule("("+read+" network-outbound (remote unix-socket (subpath %s)))", m.Path)
	w.rule("("+write+" network-bind network-inbound (local unix-socket (subpath %s)))", m.Path)
	if m.Kind == jail.Device {
		w.rule("(allow file-write-data file-ioctl (require-all (subpath %s) (vnode-type CHARACTER-DEVICE)))", m.Path)
	}
}

// rule writes a line in which value can only ever be one string.
func (w *writer) rule(format, value string) {
	quoted := quote(value)
	if len(quoted) > maxString && w.err == nil {
		w.err = fmt.Errorf("the seatbelt backend takes paths of up to %d bytes, and %.80q... is longer; name a directory above it", maxString, value)
	}
	fmt.Fprintf(&w.text, format+"\n", quoted)
}

func quote(s string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`).Replace(s) + `"`
}
