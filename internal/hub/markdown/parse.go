// Package markdown reads chat messages: CommonMark with tables, mentions and
// attached files. The room and the delivery of mentions use one parser, so a
// name wakes a seat exactly when it shows as a mention.
package markdown

import (
	"bytes"
	"strings"
	"sync"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/parser"
	"github.com/yuin/goldmark/v2/text"
	"github.com/yuin/goldmark/v2/util"

	"github.com/usher/usher/internal/protocol/commonly"
)

// newParser lists goldmark's parsers without the two for HTML, which therefore stays text.
func newParser(extensions ...parser.Extension) parser.Parser {
	return parser.New(
		parser.WithDefaultParsers(false),
		parser.WithBlockParsers(
			util.Prioritized(parser.NewSetextHeadingParser(), 100),
			util.Prioritized(parser.NewThematicBreakParser(), 200),
			util.Prioritized(parser.NewListParser(), 300),
			util.Prioritized(parser.NewListItemParser(), 400),
			util.Prioritized(parser.NewCodeBlockParser(), 500),
			util.Prioritized(parser.NewATXHeadingParser(), 600),
			util.Prioritized(parser.NewFencedCodeBlockParser(), 700),
			util.Prioritized(parser.NewBlockquoteParser(), 800),
			util.Prioritized(parser.NewParagraphParser(), 1000),
		),
		parser.WithInlineParsers(
			util.Prioritized(parser.NewCodeSpanParser(), 100),
			util.Prioritized[parser.InlineParser](fileParser{}, 150),
			util.Prioritized(parser.NewLinkParser(), 200),
			util.Prioritized(parser.NewAutoLinkParser(), 300),
			util.Prioritized[parser.InlineParser](mentionParser{}, 400),
			util.Prioritized(parser.NewEmphasisParser(), 500),
		),
		parser.WithParagraphTransformers(util.Prioritized(parser.LinkReferenceParagraphTransformer, 100)),
		parser.WithExtensions(extensions...),
	)
}

var (
	fullParser = sync.OnceValue(func() parser.Parser {
		return newParser(extension.NewTableParser(), extension.NewStrikethroughParser(), extension.NewLinkifyParser(), extension.NewTaskListItemParser())
	})
	// flatParser knows paragraphs, fenced code, mentions and files.
	flatParser = sync.OnceValue(func() parser.Parser {
		return parser.New(
			parser.WithDefaultParsers(false),
			parser.WithBlockParsers(util.Prioritized(parser.NewFencedCodeBlockParser(), 700), util.Prioritized(parser.NewParagraphParser(), 1000)),
			parser.WithInlineParsers(util.Prioritized[parser.InlineParser](fileParser{}, 150), util.Prioritized[parser.InlineParser](mentionParser{}, 400)),
		)
	})
)

func parse(source []byte) ast.Node {
	if tooIntricate(source) {
		return flatParser().Parse(source)
	}
	return fullParser().Parse(source)
}

// tooIntricate finds what would cost far more to parse than its length: quotes
// or lists nested very deep, and a table whose short rows are filled with cells.
func tooIntricate(source []byte) bool {
	const maxNesting, maxCells = 64, 100_000
	columns, cells := 0, 0
	for line := range bytes.Lines(source) {
		content := bytes.TrimLeft(line, " \t>-+*.)0123456789")
		marks := line[:len(line)-len(content)]
		if bytes.Count(marks, []byte(">"))+len(bytes.Fields(marks)) > maxNesting {
			return true
		}
		if util.IsBlank(line) {
			columns = 0
		}
		columns = max(columns, bytes.Count(line, []byte("|")))
		if cells += columns; cells > maxCells {
			return true
		}
	}
	return false
}

// Mentions returns the first distinct names that a message mentions, in lower
// case. A name in code is no mention.
func Mentions(message string, limit int) (names []string) {
	if !strings.Contains(message, "@") {
		return nil
	}
	seen := make(map[string]bool)
	_ = ast.Walk(parse([]byte(message)), func(n ast.Node, _ bool) (ast.WalkStatus, error) { // the function never fails
		if m, ok := n.(*mention); ok && len(names) < limit {
			if name := strings.ToLower(m.name); !seen[name] {
				seen[name] = true
				names = append(names, name)
			}
		}
		return ast.WalkContinue, nil
	})
	return names
}

var (
	kindMention = ast.NewNodeKind("Mention")
	kindFile    = ast.NewNodeKind("File")
)

type mention struct {
	ast.BaseInline
	name string // without the @
}

func (*mention) Kind() ast.NodeKind { return kindMention }

func (m *mention) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(m, nil) }

type mentionParser struct{}

func (mentionParser) Trigger() []byte { return []byte{'@'} }

func (mentionParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	line, _ := block.PeekLine()
	end := nameEnd(line, 1)
	if end == 1 || isAlphanumeric(block.PrecedingCharacter()) { // the latter is an email address
		return nil
	}
	if end < len(line) && line[end] == '/' && nameEnd(line, end+1) > end+1 {
		end = nameEnd(line, end+1) // @scope/name
	}
	block.Advance(end)
	m := &mention{name: string(line[1:end])}
	m.Init(m)
	return m
}

// nameEnd leaves out dots and underscores at the end, which close a sentence or an emphasis.
func nameEnd(line []byte, start int) int {
	end := start
	for i := start; i < len(line); i++ {
		switch c := line[i]; {
		case isAlphanumeric(rune(c)) || c == '-':
			end = i + 1
		case c != '.' && c != '_', c == '.' && line[i-1] == '.':
			return end
		}
	}
	return end
}

func isAlphanumeric(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9'
}

type file struct {
	ast.BaseInline
	upload commonly.Upload
}

func (*file) Kind() ast.NodeKind { return kindFile }

func (f *file) Dump([]byte) *ast.NodeDump { return ast.NewNodeDump(f, nil) }

type fileParser struct{}

func (fileParser) Trigger() []byte { return []byte{'['} }

func (fileParser) Parse(_ ast.Node, block text.Reader, _ parser.Context) ast.Node {
	const longest = 1200 // a name has up to 255 characters
	line, _ := block.PeekLine()
	if !bytes.HasPrefix(line, []byte("[[upload:")) {
		return nil
	}
	inside, _, closed := bytes.Cut(line[:min(len(line), longest)], []byte("]]"))
	if !closed || bytes.Contains(inside[2:], []byte("[[upload:")) {
		return nil
	}
	files := commonly.Attachments(string(inside) + "]]")
	if len(files) != 1 || files[0].FileName[0] == '.' || strings.ContainsAny(files[0].FileName, `/\?#%`) {
		return nil
	}
	block.Advance(len(inside) + len("]]"))
	f := &file{upload: files[0]}
	f.Init(f)
	return f
}
