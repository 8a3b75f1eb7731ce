package checkpoint

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"
)

// A Style says whom a patch is for.
type Style int

const (
	// Exact is for git apply. Changes that git would refuse, because they lie
	// outside the work tree or in .git, are comments.
	Exact Style = iota
	// Readable is for people: nothing in it can drive a terminal.
	Readable
	// Coloured is Readable for a terminal that shows colours.
	Coloured
)

// hunks returns the lines of a unified diff that follow the file names.
func (o *objects) hunks(from, to entry) (text []byte, isBinary bool, err error) {
	if from.kind == regular && to.kind == regular && from.hash == to.hash {
		return nil, false, nil
	}
	before, beforeIsText, err := o.content(from)
	after, afterIsText, err2 := o.content(to)
	if err = errors.Join(err, err2); err != nil || !beforeIsText || !afterIsText {
		return nil, err == nil, err
	}
	text = diff.Diff("a", before, "b", after)
	return text[max(0, bytes.Index(text, []byte("@@"))):], false, nil
}

// WritePatch writes the changes in the format of git diff.
func (d *Diff) WritePatch(w io.Writer, style Style) error {
	p := patcher{out: bufio.NewWriter(w), objects: d.objects, style: style}
	for _, f := range d.Files {
		name, inTree := strings.CutPrefix(f.path, d.base+"/")
		p.comment = style == Exact && (!inTree || f.gitDir != "")
		if err := p.file(strings.TrimPrefix(name, "/"), f); err != nil {
			return err
		}
	}
	return p.out.Flush()
}

// Hunks returns the changed lines of one of the diff's files, from the first @@
// on, as people may be shown them. It is empty for a file that is binary or withheld.
func (d *Diff) Hunks(f File) (string, error) {
	if f.Withheld != "" || f.Binary || gitMode(f.from)+gitMode(f.to) == 0 {
		return "", nil
	}
	text, _, err := d.objects.hunks(f.from, f.to)
	var out strings.Builder
	for line := range strings.Lines(string(text)) {
		out.WriteString(visible(strings.TrimRight(line, "\r\n")) + "\n")
	}
	return out.String(), err
}

type patcher struct {
	out     *bufio.Writer
	objects *objects
	style   Style
	comment bool
}

// Parameters of the terminal's escape sequence.
const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

func (s Style) paint(colour, text string) string {
	if s != Coloured || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (p *patcher) line(colour, text string) {
	if p.comment {
		text = "# " + text
	}
	if p.style != Exact {
		text = p.style.paint(colour, visible(strings.TrimSuffix(text, "\r")))
	}
	_, _ = p.out.WriteString(text + "\n") // Flush reports it
}

// visible spells out what a terminal would obey or not show, so that a change
// can neither drive the terminal nor hide from its reader.
func visible(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			fmt.Fprintf(&out, "<U+%04X>", r)
		}
	}
	return out.String()
}

// gitMode returns 0 for what git does not track.
func gitMode(e entry) int {
	switch {
	case e.kind == symlink:
		return 0o120000
	case e.kind != regular:
		return 0
	case e.mode&0o100 != 0:
		return 0o100755
	}
	return 0o100644
}

func (p *patcher) file(name string, f File) error {
	from, to := f.from, f.to
	note := func(text string) { p.line(yellow, "# "+gitQuote(f.Path)+": "+text) }
	switch {
	case f.Withheld != "":
		note(string(f.Status) + "; " + f.Withheld)
	case gitMode(from) == 0 && gitMode(to) == 0 && f.Status != Modified:
		note("empty directory " + string(f.Status))
	case gitMode(from) == gitMode(to) && (from.kind == directory || from.hash == to.hash && from.target == to.target):
		note(fmt.Sprintf("mode %04o became %04o", from.mode, to.mode))
	case from.kind != to.kind && gitMode(from) != 0 && gitMode(to) != 0:
		return errors.Join(p.change(name, from, entry{}), p.change(name, entry{}, to))
	default:
		return p.change(name, from, to)
	}
	return nil
}

func (p *patcher) change(name string, from, to entry) error {
	a, b := gitQuote("a/"+name), gitQuote("b/"+name)
	p.line(bold, "diff --git "+a+" "+b)
	switch before, after := gitMode(from), gitMode(to); {
	case before == 0:
		p.line(bold, fmt.Sprintf("new file mode %o", after))
		a = "/dev/null"
	case after == 0:
		p.line(bold, fmt.Sprintf("deleted file mode %o", before))
		b = "/dev/null"
	case before != after:
		p.line(bold, fmt.Sprintf("old mode %o", before))
		p.line(bold, fmt.Sprintf("new mode %o", after))
	}
	text, isBinary, err := p.objects.hunks(from, to)
	switch {
	case isBinary && p.style == Exact && !p.comment:
		return p.binary(from, to)
	case isBinary:
		p.line("", "Binary files "+a+" and "+b+" differ")
	case len(text) > 0:
		ended := func(name string) string { // git ends a name that has a space with a tab
			if strings.Contains(name, " ") {
				return name + "\t"
			}
			return name
		}
		p.line(bold, "--- "+ended(a))
		p.line(bold, "+++ "+ended(b))
	}
	colours := map[byte]string{'@': cyan, '+': green, '-': red}
	for line := range bytes.Lines(text) {
		p.line(colours[line[0]], string(line[:len(line)-1]))
	}
	return err
}

// gitQuote quotes a name as C would, if it needs that.
func gitQuote(name string) string {
	var out strings.Builder
	for _, c := range []byte(name) {
		if c < ' ' || c == 0x7f || c == '"' || c == '\\' {
			fmt.Fprintf(&out, `\%03o`, c)
		} else {
			out.WriteByte(c)
		}
	}
	if out.Len() == len(name) {
		return name
	}
	return `"` + out.String() + `"`
}

// binary writes both contents whole, with the names that git gives them.
func (p *patcher) binary(from, to entry) error {
	var ids [2][sha1.Size]byte
	for i, e := range []entry{from, to} {
		if e.kind == regular {
			sum := sha1.New()
			fmt.Fprintf(sum, "blob %d\x00", e.size)
			if err := p.objects.copy(sum, e.hash); err != nil {
				return err
			}
			sum.Sum(ids[i][:0])
		}
	}
	fmt.Fprintf(p.out, "index %x..%x\nGIT binary patch\n", ids[0], ids[1])
	for _, e := range []entry{to, from} {
		fmt.Fprintf(p.out, "literal %d\n", e.size)
		lines := &base85{out: p.out}
		packed := zlib.NewWriter(lines)
		if e.kind == regular {
			if err := p.objects.copy(packed, e.hash); err != nil {
				return err
			}
		}
		packed.Close()
		lines.flush()
		p.line("", "")
	}
	return nil
}

// base85 writes git's own variant: lines of up to 52 bytes, each after a letter
// that gives its length.
type base85 struct {
	out  *bufio.Writer
	line []byte
}

func (b *base85) Write(data []byte) (int, error) {
	for _, c := range data {
		if b.line = append(b.line, c); len(b.line) == 52 {
			b.flush()
		}
	}
	return len(data), nil
}

func (b *base85) flush() {
	const digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
	if len(b.line) == 0 {
		return
	}
	text := []byte{digits[9+len(b.line)]}
	for rest := append(b.line, 0, 0, 0); len(rest) >= 4; rest = rest[4:] {
		n := binary.BigEndian.Uint32(rest)
		for unit := uint32(85 * 85 * 85 * 85); unit > 0; unit /= 85 {
			text = append(text, digits[n/unit%85])
		}
	}
	_, _ = b.out.Write(append(text, '\n')) // Flush reports it
	b.line = b.line[:0]
}
