package markdown

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/extension"
	"github.com/yuin/goldmark/v2/renderer"
	"github.com/yuin/goldmark/v2/renderer/html"
)

// HTML renders a message. Nothing in the result loads or runs by itself: an
// image becomes a link, and a link leads only to the web or to an email address.
func HTML(message string) template.HTML {
	source := []byte(message)
	// One long address that is referred to again and again would multiply.
	out := boundedText{room: 4096 + 64*len(source)}
	if err := htmlRenderer().Render(&out, source, parse(source)); err != nil || out.room < 0 {
		return template.HTML("<pre>" + escape(message) + "</pre>")
	}
	return template.HTML(out.text.String())
}

var errTooLong = errors.New("the rendered message is too long")

type boundedText struct {
	text strings.Builder
	room int
}

func (b *boundedText) Write(p []byte) (int, error) {
	if b.room -= len(p); b.room < 0 {
		return 0, errTooLong
	}
	return b.text.Write(p)
}

var htmlRenderer = sync.OnceValue(func() html.Renderer {
	return html.New(
		html.WithHardWraps(), // people end lines in a chat as they want them shown
		html.WithExtensions(
			// The content policy allows no style attribute.
			extension.NewTableHTMLRenderer(extension.WithTableCellAlignMethod(extension.TableCellAlignAttribute)),
			extension.NewStrikethroughHTMLRenderer(), extension.NewTaskListItemHTMLRenderer(),
		),
		html.WithNodeRenderers(map[ast.NodeKind]html.NodeRenderer{
			ast.KindCodeBlock: around(codeBlock),
			ast.KindLink:      around(func(n *ast.Link, source []byte) (string, string) { return link(n.Destination.Value(source)) }),
			ast.KindImage:     around(image),
			ast.KindAutoLink:  around(autoLink),
			kindMention:       around(mentionSpan),
			kindFile:          around(fileLink),
		}),
	)
})

// around makes a renderer from the markup that goes before and after a node's children.
func around[N ast.Node](markup func(n N, source []byte) (before, after string)) html.NodeRenderer {
	return html.NodeRendererFunc(func(w io.Writer, source []byte, n ast.Node, entering bool, _ renderer.Context) (ast.WalkStatus, error) {
		if !entering && !n.HasChildren() {
			return ast.WalkContinue, nil
		}
		text, after := markup(n.(N), source)
		if !entering {
			text = after
		} else if !n.HasChildren() {
			text += after
		}
		_, err := io.WriteString(w, text)
		return ast.WalkContinue, err
	})
}

// escape also keeps a carriage return, which a browser would turn into a line feed.
func escape(text string) string {
	return strings.ReplaceAll(template.HTMLEscapeString(text), "\r", "&#13;")
}

func icon(name string) string {
	return `<svg class="icon" aria-hidden="true"><use href="/static/icons.svg#` + name + `"/></svg>`
}

func codeBlock(n *ast.CodeBlock, source []byte) (before, after string) {
	language, _ := n.Language(source)
	return fmt.Sprintf(`<figure class="code"><figcaption><span>%s</span><button type="button" class="quiet" data-copy aria-label="Copy">%s</button></figcaption><pre><code>%s`,
		escape(language), icon("copy"), Highlight(language, n.Value.Str(source))), "</code></pre></figure>\n"
}

// link shows where it leads in its title, as its text can say anything.
func link(destination string) (before, after string) {
	u, err := url.Parse(destination)
	if err != nil || !slices.Contains([]string{"http", "https", "mailto"}, u.Scheme) || u.Scheme != "mailto" && u.Host == "" {
		return `<span class="dead-link" title="` + escape(destination) + `">`, "</span>"
	}
	return fmt.Sprintf(`<a href="%s" title="%[1]s" target="_blank" rel="noopener noreferrer nofollow">`, escape(u.String())), "</a>"
}

func image(n *ast.Image, source []byte) (before, after string) {
	before, after = link(n.Destination.Value(source))
	if !n.HasChildren() {
		before += "image"
	}
	return before, after
}

func autoLink(n *ast.AutoLink, source []byte) (before, after string) {
	before, after = link(n.Destination.Value(source))
	return before + escape(n.Label.Value(source)), after
}

func mentionSpan(m *mention, _ []byte) (before, after string) {
	return `<span class="mention">@` + escape(m.name), "</span>"
}

func fileLink(f *file, _ []byte) (before, after string) {
	u := f.upload
	return fmt.Sprintf(`<a class="button file" href="/files/%s">%s%s <span class="muted">%s</span>`,
		escape(url.PathEscape(u.FileName)), icon("file"), escape(u.OriginalName), humanize.IBytes(uint64(max(u.Size, 0)))), "</a>"
}
